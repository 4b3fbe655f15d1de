//! A call that may stop for a question, and go on in a later request.
//!
//! While it waits it is parked with all that it holds, its lease included. It is taken up again by
//! its key, which only its own answerer has, or by its id, from its own session.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use futures_util::future::{BoxFuture, FutureExt};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::questions::{Answer, Answerer, Awaiting, ListQuestions, Private, Questions, Resume};
use crate::catalog::form;
use crate::config::{Span, settings};
use crate::digest::random_id;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

const MAX_PARKED: usize = 256;
/// Notices that may wait for a caller to read them.
const BACKLOG: usize = 256;

/// Questions on their way to whoever attends the call.
pub struct Asking {
    pub questions: Questions,
    pub is_confirmation: bool,
    pub reply: oneshot::Sender<Result<Questions>>,
}

struct Conversation {
    subject: String,
    work: BoxFuture<'static, Result<Box<RawValue>>>,
    /// The one that the work runs under, which outlasts any one request.
    ctx: RequestContext,
    notices: mpsc::Receiver<Notice>,
    askings: mpsc::UnboundedReceiver<Asking>,
}

struct Parked {
    conversation: Conversation,
    asking: Asking,
    answers: Questions,
    awaiting: Awaiting,
    key: String,
    _stop_the_clock: DropGuard,
}

/// The calls that wait, by id.
#[derive(Default)]
pub struct Waiting(Mutex<HashMap<String, Parked>>);

impl Waiting {
    fn parked(&self) -> MutexGuard<'_, HashMap<String, Parked>> {
        lock(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.parked().is_empty()
    }
}

impl RequestContext {
    /// Runs `work` under a visit that can ask questions. `subject` names it to whoever is asked.
    pub(super) async fn run_with_questions<F>(
        &self,
        subject: String,
        work: impl FnOnce(RequestContext) -> F,
    ) -> Result<Box<RawValue>>
    where
        F: Future<Output = Result<Box<RawValue>>> + Send + 'static,
    {
        let (notify, notices) = mpsc::channel(BACKLOG);
        let (ask, askings) = mpsc::unbounded_channel();
        let ctx =
            Self { cancel: CancellationToken::new(), notices: notify, askings: Some(ask), ..self.clone() };
        self.attend(Conversation { subject, work: work(ctx.clone()).boxed(), ctx, notices, askings }).await
    }

    /// Puts the questions to whoever attends the call, and waits for all of their answers.
    pub(super) async fn put(&self, questions: Questions, is_confirmation: bool) -> Result<Questions> {
        let (reply, answers) = oneshot::channel();
        let _ =
            self.askings.as_ref().map(|askings| askings.send(Asking { questions, is_confirmation, reply }));
        answers.await.unwrap_or_else(|_| Err(Error::failed("its question was not answered")))
    }

    async fn attend(&self, mut conversation: Conversation) -> Result<Box<RawValue>> {
        loop {
            let Conversation { work, notices, askings, ctx, .. } = &mut conversation;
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
                Some(asking) = askings.recv() => {
                    if ctx.cancel.is_cancelled() || self.core.waiting.parked().len() >= MAX_PARKED {
                        drop(asking.reply.send(Err(Error::new(Kind::Busy, "its question cannot be put to anyone now"))));
                    } else {
                        return Err(self.park(conversation, asking, Questions::new()));
                    }
                }
            }
        }
    }

    fn park(&self, conversation: Conversation, asking: Asking, answers: Questions) -> Error {
        let conversation = conversation.unattended();
        let settings =
            self.core.resolver.servers(&conversation.ctx.caller).map(|servers| servers.settings.clone());
        let patience: Span = settings.unwrap_or_default().effective(&settings::QUESTION_TIMEOUT);
        let id = random_id()[..8].to_owned();
        let key = random_id();
        let open: Questions =
            asking.questions.clone().into_iter().filter(|(key, _)| !answers.contains_key(key)).collect();
        let params = open.values().next().map_or(&Value::Null, |question| &question["params"]);
        let awaiting = Awaiting {
            id: id.clone(),
            message: params["message"].as_str().unwrap_or_default().to_owned(),
            schema: params.get("requestedSchema").cloned(),
            url: params["url"].as_str().map(str::to_owned),
            call: conversation.subject.clone(),
            expires: humantime::format_rfc3339_seconds(SystemTime::now() + patience.limit()).to_string(),
            private: None,
        };
        let private = Private { key: key.clone(), questions: open, is_confirmation: asking.is_confirmation };
        let told = Awaiting {
            private: Some(private).filter(|_| self.caller.answerer != Answerer::Nobody),
            ..awaiting.clone()
        };
        let taken = CancellationToken::new();
        let core = self.core.clone();
        let expiring = id.clone();
        let parked = Parked {
            conversation,
            asking,
            answers,
            awaiting,
            key,
            _stop_the_clock: taken.clone().drop_guard(),
        };
        self.core.waiting.parked().insert(id, parked);
        // Ctrl-C at a terminal's question ends the call. Over TCP, a connection may close for less.
        let is_on_a_terminal = self.caller.answerer == Answerer::Terminal && self.caller.pid.is_some();
        let connections = self.invocation.connections.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = taken.cancelled() => return,
                () = connections.closed(), if is_on_a_terminal => {}
                _ = tokio::time::timeout(patience.limit(), core.stopping.cancelled()) => {}
            }
            let parked = core.waiting.parked().remove(&expiring);
            futures_util::future::OptionFuture::from(parked.map(Parked::abandon)).await;
        });
        told.into_error()
    }

    /// Goes on with the call if it now has all its answers, and else says what is still open.
    async fn take_up(
        &self,
        Parked { conversation, asking, mut answers, .. }: Parked,
        given: Questions,
    ) -> Result<Box<RawValue>> {
        answers.extend(
            given
                .into_iter()
                .filter(|(key, answer)| asking.questions.contains_key(key) && answer.is_object()),
        );
        if answers.len() < asking.questions.len() {
            return Err(self.park(conversation, asking, answers));
        }
        if asking.reply.send(Ok(answers)).is_err() {
            self.warn("the server had stopped waiting for this answer".into()).await;
        }
        self.attend(conversation).await
    }

    /// Whether a question may be seen and answered by id.
    fn may_answer(&self, parked: &Parked) -> bool {
        !parked.asking.is_confirmation && self.is_same_party(&parked.conversation.ctx)
    }
}

impl Conversation {
    /// The work goes on by itself, so that a server which stops waiting for an answer frees its instance.
    fn unattended(self) -> Self {
        let RequestContext { core, invocation, .. } = &self.ctx;
        let pool = core.pool.clone();
        let id = invocation.id.clone();
        let connections = invocation.connections.clone();
        let free = async move {
            connections.closed().await;
            pool.give_up_turns(&id);
        };
        let work = tokio::spawn(self.work.inspect(|_| drop(tokio::spawn(free))));
        let work = work.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::failed("the call broke off"))));
        Self { work: work.boxed(), ..self }
    }
}

impl Parked {
    /// The server hears that its question and the call are both cancelled.
    async fn abandon(self) {
        let Conversation { work, ctx, notices, .. } = self.conversation;
        drop(notices);
        let _ = self.asking.reply.send(Ok(self
            .asking
            .questions
            .into_iter()
            .map(|(key, _)| (key, json!({"action": "cancel"})))
            .collect()));
        ctx.cancel.cancel();
        let _ = work.await;
    }
}

fn no_such_question() -> Error {
    Error::new(Kind::NotFound, "no such question is waiting; it may have expired, or be another session's")
        .hint("`mcpx elicit list` shows those of this session")
}

impl Run for Resume {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let parked = ctx.core.waiting.parked().extract_if(|_, parked| parked.key == self.key).next();
        let (_, parked) = parked.ok_or_else(no_such_question)?;
        let Some(answers) = self.answers else {
            let error = Error::failed(format!("{}: its question was not answered", parked.awaiting.call));
            parked.abandon().await;
            return Err(error);
        };
        ctx.take_up(parked, answers).await
    }
}

impl Run for Answer {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let (parked, answer) = {
            let mut all = ctx.core.waiting.parked();
            let parked =
                all.get(&self.id).filter(|parked| ctx.may_answer(parked)).ok_or_else(no_such_question)?;
            let key = parked
                .asking
                .questions
                .keys()
                .find(|key| !parked.answers.contains_key(*key))
                .cloned()
                .unwrap_or_default();
            // An answer that does not fit leaves the question waiting.
            let answer = form::result(parked.awaiting.schema.as_ref(), self.answer)?;
            (all.remove(&self.id).ok_or_else(no_such_question)?, (key, answer))
        };
        ctx.take_up(parked, Questions::from_iter([answer])).await
    }
}

impl Run for ListQuestions {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Awaiting>> {
        let parked = ctx.core.waiting.parked();
        let mut own: Vec<_> = parked
            .values()
            .filter(|parked| ctx.may_answer(parked))
            .map(|parked| parked.awaiting.clone())
            .collect();
        own.sort_by(|a, b| (&a.expires, &a.id).cmp(&(&b.expires, &b.id)));
        Ok(own)
    }
}
