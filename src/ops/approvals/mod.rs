//! Gets a person's approval for a call that a rule of the policy asks about.
//!
//! The person is asked on the caller's own terminal or host, if it has one. Otherwise the call waits in
//! `waiting.rs`, where `mcpx approve` and the desktop notifications find it.
//!
//! Invariants:
//! - Only an explicit yes lets a call run.
//! - The person is shown all the arguments, and the log gets none of them.

mod grants;
mod origin;
mod process;
mod waiting;

use std::time::SystemTime;

use tokio::time::{Instant, sleep};

pub(super) use self::grants::Grants;
use self::grants::Permission;
use self::origin::Origin;
pub use self::waiting::WaitingCalls;
use super::activity::ActiveCall;
use super::questions::can_answer;
use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{AnswerApproval, Approval, Decision, ListApprovals};
use crate::api::questions::{Answerer, Question, Questions, host_error_message};
use crate::blocking;
use crate::config::Span;
use crate::config::settings::{self, Layer};
use crate::digest::random_id;
use crate::error::{Error, Kind, Result};
use crate::policy::Verdict;
use crate::resolve::Server;
use crate::source::Arguments;

/// No one could read more, and no one should approve what they have not been shown.
const MAX_ARGUMENTS_SIZE: usize = 1 << 20;

pub struct ApprovalRequest<'a> {
    pub server: &'a Server,
    /// The tool's name, or the resource's URI.
    pub target: &'a str,
    /// Its name in messages and in the log.
    pub call: String,
    pub args: &'a Arguments,
    pub verdict: Verdict,
    /// Whether each call needs an approval of its own.
    pub asks_every_time: bool,
    pub settings: &'a Layer,
}

enum Outcome {
    Decided(Decision),
    Expired(Span),
    /// The caller went away, or its session or the daemon was stopped.
    Withdrawn,
}

impl RequestContext {
    /// Fails unless a person allows the call, or has allowed such calls for this session.
    pub(super) async fn get_approval(&self, request: ApprovalRequest<'_>, active: &ActiveCall) -> Result<()> {
        let permission = self.permission_for(&request);
        // A terminal shows one question at a time, and its answer may settle the later ones.
        let is_on_terminal = matches!(self.caller.answerer, Answerer::Terminal) && !self.caller.is_agent();
        let _turn = if is_on_terminal { Some(self.invocation.terminal.lock().await) } else { None };
        if permission.as_ref().is_some_and(|permission| self.core.grants.has(&self.core.pool, permission)) {
            active.progress().approval = Some("allowed earlier for the session");
            return Ok(());
        }
        let ApprovalRequest { server, call, verdict, .. } = &request;
        let rules = &verdict.asking_rules;
        let denial = |cause: &str| {
            Error::new(Kind::Denied, format!("{call} needs approval under {}, {cause}", rules.join(" and ")))
        };
        let outcome = self.ask_person(&request, permission.clone()).await;
        let outcome = outcome.map_err(|error| Error { hint: error.hint, ..denial(&error.message) })?;
        let approval = match outcome {
            Outcome::Decided(Decision::Session) if permission.is_some() => "allowed for the session",
            Outcome::Decided(Decision::Refuse) => "refused",
            Outcome::Decided(_) => "allowed once",
            Outcome::Expired(_) => "expired",
            Outcome::Withdrawn => "withdrawn",
        };
        active.progress().approval = Some(approval);
        let session = self.session();
        tracing::info!(server = server.name, session, approval, "approval of {call}: {approval}");
        match (outcome, permission) {
            (Outcome::Decided(Decision::Refuse), _) => Err(denial("and the user refused it")
                .hint("nothing was sent; do not try again, or work around it, unless they tell you to")),
            (Outcome::Decided(Decision::Session), Some(permission)) => {
                self.core.waiting_calls.allow_covered(&permission);
                self.core.grants.add(permission);
                Ok(())
            }
            (Outcome::Decided(_), _) => Ok(()),
            (Outcome::Expired(timeout), _) => Err(denial(&format!("and no one gave it within {timeout}"))
                .hint("nothing was sent; ask the user to run `mcpx approve` while you call again")),
            (Outcome::Withdrawn, _) => {
                Err(denial("and its caller, its session or the daemon stopped while it waited")
                    .hint("nothing was sent"))
            }
        }
    }

    /// What the decision `session` would allow. `None` if that decision is not on offer.
    fn permission_for(&self, request: &ApprovalRequest) -> Option<Permission> {
        if request.asks_every_time {
            return None;
        }
        Some(Permission {
            session: self.named_session()?,
            parent_session: self.caller.parent_session(),
            server: (
                request.server.name.clone(),
                request.server.definition.as_ref().ok()?.fingerprint.clone(),
            ),
            target: request.target.to_owned(),
            rules: request.verdict.asking_texts.clone(),
        })
    }

    /// An error says why no one can be asked. Its message continues a sentence about the call.
    async fn ask_person(
        &self,
        request: &ApprovalRequest<'_>,
        permission: Option<Permission>,
    ) -> Result<Outcome> {
        if request.args.unparsed_size() > MAX_ARGUMENTS_SIZE {
            let limit = MAX_ARGUMENTS_SIZE >> 20;
            return Err(Error::failed(format!(
                "and its arguments are over the {limit} MiB that can be shown"
            ))
            .hint("pass them in parts, or through a file"));
        }
        let timeout: Span = request.settings.effective(&settings::APPROVAL_TIMEOUT);
        let approval = Approval {
            id: random_id()[..8].to_owned(),
            call: request.call.clone(),
            arguments: request.args.json_start(MAX_ARGUMENTS_SIZE),
            session: self.named_session(),
            directory: self.caller.cwd.clone(),
            rules: request.verdict.asking_rules.clone(),
            offers_session: permission.is_some(),
            expires: humantime::format_rfc3339_seconds(SystemTime::now() + timeout.limit()).to_string(),
        };
        let caller = self.caller.clone();
        let peer_pid = self.peer_pid;
        let origin = blocking::run(move || Origin::of(&caller, peer_pid)).await;
        // The rules are the daemon's user's, so a caller with limited access cannot approve.
        if !origin.is_in_agents_shell
            && self.caller.guest.is_none()
            && let Some(outcome) = self.ask_on_callers_side(approval.clone(), request.settings).await
        {
            return Ok(outcome);
        }
        if self.core.is_in_process {
            return Err(Error::failed(
                "and without the daemon it can be given only on the user's own terminal",
            )
            .hint("run it with the daemon, where it can wait for `mcpx approve`"));
        }
        self.wait_for_decision(approval, origin, permission, timeout).await
    }

    /// Returns `None` if the caller has no terminal or host that can ask.
    async fn ask_on_callers_side(&self, approval: Approval, settings: &Layer) -> Option<Outcome> {
        if !can_answer(&self.caller.answerer, Question::of(&Question::confirmation(""))) {
            return None;
        }
        let question = blocking::run_if_large(approval.arguments.len(), move || {
            let message = format!("A call needs your approval.\n{}", approval.description());
            if approval.offers_session {
                Question::confirmation_for_session(&message)
            } else {
                Question::confirmation(&message)
            }
        });
        let questions = Questions::from_iter([("approve".into(), question.await)]);
        let asked_at = Instant::now();
        let answers = self.ask_caller(questions, true).await.ok()?;
        let answer = &answers["approve"];
        if self.cancel.is_cancelled() {
            let timeout: Span = settings.effective(&settings::QUESTION_TIMEOUT);
            let has_expired = asked_at.elapsed() >= timeout.limit();
            return Some(if has_expired { Outcome::Expired(timeout) } else { Outcome::Withdrawn });
        }
        host_error_message(answer).is_none().then(|| Outcome::Decided(Decision::of(answer)))
    }

    async fn wait_for_decision(
        &self,
        approval: Approval,
        origin: Origin,
        permission: Option<Permission>,
        timeout: Span,
    ) -> Result<Outcome> {
        let machine = if self.caller.pid.is_none() { ", on the daemon's machine" } else { "" };
        let message = format!(
            "{} waits up to {timeout} for approval. Ask the user to run `mcpx approve` in a terminal of their own{machine}.",
            approval.call
        );
        let mut ticket = self.core.waiting_calls.add(approval, origin, permission)?;
        let decision = async {
            let _ = self.notices.send(Notice::Approval { message, timeout }).await;
            ticket.decision().await
        };
        let outcome = tokio::select! {
            biased;
            () = self.cancel.cancelled() => Outcome::Withdrawn,
            () = self.core.stopping.cancelled() => Outcome::Withdrawn,
            decision = decision => decision.map_or(Outcome::Withdrawn, Outcome::Decided),
            () = sleep(timeout.limit()) => Outcome::Expired(timeout),
        };
        if matches!(outcome, Outcome::Decided(Decision::Once | Decision::Session)) {
            let _ = self.notices.send(Notice::Approved).await;
        }
        Ok(outcome)
    }

    /// The process at the other end of the daemon's socket.
    fn local_peer(&self) -> Result<u32> {
        self.peer_pid.ok_or_else(|| {
            Error::new(Kind::Denied, "approvals are listed and answered only on the daemon's own socket")
                .hint("run `mcpx approve` on the daemon's machine")
        })
    }
}

impl Run for ListApprovals {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Approval>> {
        ctx.local_peer()?;
        let mut approvals = ctx.core.waiting_calls.list();
        if ctx.caller.is_agent() {
            approvals.retain(|approval| approval.session == Some(ctx.session()));
        }
        Ok(approvals)
    }
}

impl Run for AnswerApproval {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let pid = ctx.local_peer()?;
        let (session, origin) = ctx.core.waiting_calls.asker(&self.id)?;
        let objection = if ctx.caller.is_agent() {
            Some("it runs in an agent's session")
        } else if session.is_some_and(|id| ctx.core.pool.session_name(&id) == ctx.session()) {
            Some("it is in the session that made the call")
        } else {
            blocking::run(move || origin.objection_to(pid)).await
        };
        if let Some(cause) = objection {
            tracing::warn!("an answer to an approval from process {pid} was ignored: {cause}");
            return Err(Error::new(Kind::Denied, format!("this command cannot answer an approval: {cause}"))
                .hint("the user must run `mcpx approve` in a terminal of their own"));
        }
        ctx.core.waiting_calls.decide(&self.id, self.decision)
    }
}
