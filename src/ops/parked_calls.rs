//! Runs a call that may stop for a question and continue in a later request.
//!
//! While a call waits for an answer it is *parked*, and keeps everything that it holds, including its
//! lease. There are two ways to resume it. `Resume` takes the call's key, which only the caller's own
//! terminal or host knows. `Answer` takes the call's id, and works only from the same session.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use futures_util::future::{BoxFuture, FutureExt};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::questions::{
    Action, Answer, Answerer, Answers, Awaiting, ListQuestions, Private, Question, Questions, Resume,
};
use crate::catalog::form;
use crate::config::{Span, settings};
use crate::digest::random_id;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

const MAX_PARKED_CALLS: usize = 256;
/// How many notices may wait for a caller to read them.
const NOTICE_QUEUE_SIZE: usize = 256;

/// Questions for the caller, with the channel for their answers.
pub struct PendingQuestions {
    pub questions: Questions,
    pub is_confirmation: bool,
    pub reply: oneshot::Sender<Result<Answers>>,
}

struct RunningCall {
    /// The name of the call, which is shown with its questions.
    subject: String,
    work: BoxFuture<'static, Result<Box<RawValue>>>,
    /// The context that `work` runs in. It lives as long as the call, which may span several requests.
    ctx: RequestContext,
    notices: mpsc::Receiver<Notice>,
    questions: mpsc::UnboundedReceiver<PendingQuestions>,
}

struct ParkedCall {
    call: RunningCall,
    pending: PendingQuestions,
    /// The answers that have been given so far.
    answers: Answers,
    awaiting: Awaiting,
    key: String,
    /// Stops the task that would cancel this call when its question expires.
    _stop_expiry: DropGuard,
}

#[derive(Default)]
pub struct ParkedCalls {
    by_id: Mutex<HashMap<String, ParkedCall>>,
    /// The keys and errors of the latest calls that were denied because no one answered. A late answer gets that error.
    denials: Mutex<VecDeque<(String, Error)>>,
}

impl ParkedCalls {
    fn parked(&self) -> MutexGuard<'_, HashMap<String, ParkedCall>> {
        lock(&self.by_id)
    }

    fn keep_denial(&self, key: String, error: Error) {
        let mut denials = lock(&self.denials);
        denials.push_front((key, error));
        denials.truncate(MAX_PARKED_CALLS);
    }

    fn denial(&self, key: &str) -> Option<Error> {
        lock(&self.denials).iter().find(|(denied, _)| denied == key).map(|(_, error)| error.clone())
    }

    /// Whether the call that runs in this context is parked.
    pub fn has(&self, ctx: &RequestContext) -> bool {
        self.parked().values().any(|parked| parked.runs_in(ctx))
    }

    /// Cancels the call that runs in this context, if it is parked.
    pub async fn abandon(&self, ctx: &RequestContext) {
        let parked = self.parked().extract_if(|_, parked| parked.runs_in(ctx)).next();
        if let Some((_, parked)) = parked {
            parked.cancel().await;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parked().is_empty()
    }
}

impl RequestContext {
    /// Runs `work` in a context that can ask questions. `subject` is the name shown with the questions.
    pub(super) async fn run_with_questions<F>(
        &self,
        subject: String,
        work: impl FnOnce(RequestContext) -> F,
    ) -> Result<Box<RawValue>>
    where
        F: Future<Output = Result<Box<RawValue>>> + Send + 'static,
    {
        let (notify, notices) = mpsc::channel(NOTICE_QUEUE_SIZE);
        let (ask, questions) = mpsc::unbounded_channel();
        let ctx =
            Self { cancel: CancellationToken::new(), notices: notify, questions: Some(ask), ..self.clone() };
        self.drive(RunningCall { subject, work: work(ctx.clone()).boxed(), ctx, notices, questions }).await
    }

    /// Parks the call with these questions, and waits until all of them have been answered.
    pub(super) async fn ask_caller(&self, questions: Questions, is_confirmation: bool) -> Result<Answers> {
        let unanswered = || Error::failed("its question was not answered");
        let sender = self.questions.as_ref().ok_or_else(unanswered)?;
        let (reply, answers) = oneshot::channel();
        let _ = sender.send(PendingQuestions { questions, is_confirmation, reply });
        answers.await.map_err(|_| unanswered())?
    }

    /// Runs the call and forwards its notices, until it finishes or asks a question.
    async fn drive(&self, mut call: RunningCall) -> Result<Box<RawValue>> {
        loop {
            let RunningCall { work, notices, questions, ctx, .. } = &mut call;
            tokio::select! {
                biased;
                () = self.cancel.cancelled(), if !ctx.cancel.is_cancelled() => ctx.cancel.cancel(),
                Some(notice) = notices.recv() => drop(self.notices.send(notice).await),
                outcome = work => {
                    while let Ok(notice) = notices.try_recv() {
                        let _ = self.notices.send(notice).await;
                    }
                    return outcome;
                }
                Some(pending) = questions.recv() => {
                    if ctx.cancel.is_cancelled() || self.core.parked_calls.parked().len() >= MAX_PARKED_CALLS {
                        let error = Error::new(Kind::Busy, "its question cannot be put to anyone now");
                        let _ = pending.reply.send(Err(error));
                    } else {
                        return Err(self.park(call, pending, Answers::new()).await);
                    }
                }
            }
        }
    }

    /// Parks a call, and returns the `input-needed` error that shows its first unanswered question.
    async fn park(&self, call: RunningCall, pending: PendingQuestions, answers: Answers) -> Error {
        let call = call.into_background();
        let servers = self.core.resolver.servers(&call.ctx.caller).await;
        let settings = servers.map(|servers| servers.settings.clone()).unwrap_or_default();
        let timeout: Span = settings.effective(&settings::QUESTION_TIMEOUT);
        let id = random_id()[..8].to_owned();
        let key = random_id();

        let mut unanswered = pending.questions.clone();
        unanswered.retain(|key, _| !answers.contains_key(key));
        let first = Question::of(unanswered.values().next().unwrap_or(&Value::Null));
        let awaiting = Awaiting {
            id: id.clone(),
            message: first.message().to_owned(),
            schema: first.schema().cloned(),
            url: first.url().map(str::to_owned),
            call: call.subject.clone(),
            expires: humantime::format_rfc3339_seconds(SystemTime::now() + timeout.limit()).to_string(),
            private: None,
        };
        let mut for_caller = awaiting.clone();
        if self.caller.answerer != Answerer::Nobody {
            let is_confirmation = pending.is_confirmation;
            for_caller.private = Some(Private { key: key.clone(), questions: unanswered, is_confirmation });
        }

        let _stop_expiry = self.spawn_expiry(id.clone(), timeout);
        let parked = ParkedCall { call, pending, answers, awaiting, key, _stop_expiry };
        self.core.parked_calls.parked().insert(id, parked);
        self.core.activity.signal_change();
        for_caller.into_error()
    }

    /// Starts a task that cancels the parked call `id` after `timeout`, or when the daemon stops.
    /// Dropping the returned guard stops that task.
    fn spawn_expiry(&self, id: String, timeout: Span) -> DropGuard {
        let resumed = CancellationToken::new();
        let guard = resumed.clone().drop_guard();
        let core = self.core.clone();
        let connections = self.invocation.connections.clone();
        // Ctrl-C at a local terminal closes the connection, and should cancel the call. A TCP connection
        // may close for other reasons, so the call keeps waiting there.
        let is_local_terminal = self.caller.answerer == Answerer::Terminal && self.caller.pid.is_some();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = resumed.cancelled() => return,
                () = connections.closed(), if is_local_terminal => {}
                _ = tokio::time::timeout(timeout.limit(), core.stopping.cancelled()) => {}
            }
            let parked = core.parked_calls.parked().remove(&id);
            let Some(parked) = parked else { return };
            let key = parked.key.clone();
            if let Some(denial) = parked.cancel().await {
                core.parked_calls.keep_denial(key, denial);
            }
        });
        guard
    }

    /// Continues the call if all its questions now have answers. Otherwise parks it again.
    async fn resume(&self, parked: ParkedCall, new_answers: Answers) -> Result<Box<RawValue>> {
        let ParkedCall { call, pending, mut answers, _stop_expiry: stop_expiry, .. } = parked;
        drop(stop_expiry);
        self.core.activity.signal_change();
        for (key, answer) in new_answers {
            if pending.questions.contains_key(&key) && answer.is_object() {
                answers.insert(key, answer);
            }
        }
        if answers.len() < pending.questions.len() {
            return Err(self.park(call, pending, answers).await);
        }
        if pending.reply.send(Ok(answers)).is_err() {
            self.warn("the server had stopped waiting for this answer".into()).await;
        }
        self.drive(call).await
    }

    /// Whether this caller may list a question and answer it by id.
    fn may_answer(&self, parked: &ParkedCall) -> bool {
        !parked.pending.is_confirmation && self.is_same_session(&parked.call.ctx)
    }
}

impl RunningCall {
    /// Moves the work to a task of its own. If the server stops waiting for the answer, the work can then
    /// finish and release its instance, although no request is driving it.
    fn into_background(self) -> Self {
        let RequestContext { core, invocation, .. } = &self.ctx;
        let pool = core.pool.clone();
        let id = invocation.id.clone();
        let connections = invocation.connections.clone();
        let release = async move {
            connections.closed().await;
            pool.release_exclusive(&id);
        };
        let work = tokio::spawn(self.work.inspect(|_| drop(tokio::spawn(release))));
        let work = work.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::failed("the call broke off"))));
        Self { work: work.boxed(), ..self }
    }
}

impl ParkedCall {
    fn runs_in(&self, ctx: &RequestContext) -> bool {
        self.call.ctx.notices.same_channel(&ctx.notices)
    }

    /// Answers every question with `cancel`, and then cancels the call. Returns its error, if that is a denial.
    async fn cancel(self) -> Option<Error> {
        let RunningCall { work, ctx, notices, .. } = self.call;
        drop(notices);
        let PendingQuestions { questions, reply, .. } = self.pending;
        let answers = questions.into_iter().map(|(key, _)| (key, Action::Cancel.to_answer())).collect();
        let _ = reply.send(Ok(answers));
        ctx.cancel.cancel();
        work.await.err().filter(|error| error.kind == Kind::Denied)
    }
}

fn no_such_question() -> Error {
    Error::new(Kind::NotFound, "no such question is waiting; it may have expired, or be another session's")
        .hint("`mcpx elicit list` shows those of this session")
}

impl Run for Resume {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let parked = ctx.core.parked_calls.parked().extract_if(|_, parked| parked.key == self.key).next();
        let (_, parked) =
            parked.ok_or_else(|| ctx.core.parked_calls.denial(&self.key).unwrap_or_else(no_such_question))?;
        let Some(answers) = self.answers else {
            let error = Error::failed(format!("{}: its question was not answered", parked.awaiting.call));
            return Err(parked.cancel().await.unwrap_or(error));
        };
        ctx.resume(parked, answers).await
    }
}

impl Run for Answer {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let (parked, answers) = {
            let mut calls = ctx.core.parked_calls.parked();
            let parked = calls.get(&self.id).filter(|parked| ctx.may_answer(parked));
            let parked = parked.ok_or_else(no_such_question)?;
            let first_unanswered =
                parked.pending.questions.keys().find(|key| !parked.answers.contains_key(*key));
            let key = first_unanswered.cloned().unwrap_or_default();
            // Check the answer first, so that the question keeps waiting if the answer does not fit the form.
            let answer = form::result(parked.awaiting.schema.as_ref(), self.answer)?;
            let parked = calls.remove(&self.id).ok_or_else(no_such_question)?;
            (parked, Answers::from_iter([(key, answer)]))
        };
        ctx.resume(parked, answers).await
    }
}

impl Run for ListQuestions {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Awaiting>> {
        let parked = ctx.core.parked_calls.parked();
        let mut visible: Vec<_> = parked
            .values()
            .filter(|parked| ctx.may_answer(parked))
            .map(|parked| parked.awaiting.clone())
            .collect();
        visible.sort_by(|a, b| (&a.expires, &a.id).cmp(&(&b.expires, &b.id)));
        Ok(visible)
    }
}
