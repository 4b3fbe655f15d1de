//! Decides who answers each of a server's questions: the caller's terminal or host, the model in
//! `prompt.command`, or no one.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::RequestContext;
use crate::api::Notice;
use crate::api::questions::{Action, Answerer, Answers, Method, Question, Questions, host_error_message};
use crate::display::clip;
use crate::error::{Error, Kind, Result};
use crate::process::PromptCommand;
use crate::resolve::{Server, Servers};
use crate::source::{Arguments, Requester};

/// A confirmation shows this many characters of the arguments.
const MAX_SHOWN_ARGUMENTS: usize = 2000;

impl RequestContext {
    /// Describes this request's caller to a source, which sends its notices and questions there.
    pub(super) fn requester(
        &self,
        servers: &Servers,
        server: &Server,
        meta: serde_json::Map<String, Value>,
    ) -> Arc<Requester> {
        let ctx = self.clone();
        Arc::new(Requester {
            caller: self.caller.clone(),
            session: self.session(),
            invocation: self.invocation.id.clone(),
            has_model: PromptCommand::of(&servers.settings).is_some(),
            log_level: self.caller.log_level,
            meta,
            notices: self.notices.clone(),
            ask: Box::new(move |questions| ctx.clone().route_questions(questions).boxed()),
            call_tool: server.is_plugin.then(|| self.tool_caller_for(server)),
        })
    }

    async fn route_questions(self, questions: Questions) -> Result<Answers> {
        let mut answers = Answers::new();
        let mut for_caller = Questions::new();
        for (key, request) in questions {
            let question = Question::of(&request);
            if can_answer(&self.caller.answerer, question) {
                for_caller.insert(key, request);
            } else {
                answers.insert(key, self.answer_without_caller(question).await?);
            }
        }
        if !for_caller.is_empty() {
            let is_confirmation = for_caller.values().any(|request| Question::of(request).is_confirmation());
            answers.extend(self.ask_caller(for_caller, is_confirmation).await?);
        }
        match answers.values().find_map(host_error_message) {
            Some(refusal) => Err(Error::failed(format!("the host refused its question: {refusal}"))),
            None => Ok(answers),
        }
    }

    /// Handles a question that the caller cannot answer.
    async fn answer_without_caller(&self, question: Question<'_>) -> Result<Value> {
        match question.method {
            Method::Sampling => self.sample(question).await,
            Method::Elicitation => {
                let text = clip(question.message(), 300);
                let message = format!("a question was declined, since there is no one here to ask: {text}");
                let _ = self.notices.send(Notice::Warning { message, declined: true }).await;
                Ok(Action::Decline.to_answer())
            }
            method => Err(Error::failed(format!("it asks for {}, which mcpx cannot answer", method.name()))),
        }
    }

    async fn model(&self) -> Option<PromptCommand> {
        PromptCommand::of(&self.servers_without_warnings().await.ok()?.settings)
    }

    /// Answers a sampling request by running `prompt.command`.
    async fn sample(&self, question: Question<'_>) -> Result<Value> {
        let model = self.model().await.ok_or_else(|| {
            Error::failed("it asks for a model's help, and there is no model")
                .hint("set prompt.command in your own config")
        })?;
        let answer = model.ask(&sampling_prompt(question)?, &self.caller.env, &self.caller.cwd).await?;
        Ok(json!({
            "role": "assistant",
            "content": {"type": "text", "text": answer.trim()},
            "model": model.name(),
            "stopReason": "endTurn",
        }))
    }

    /// Asks the person at the terminal or the host to confirm a call. Fails unless they accept.
    pub(super) async fn confirm(&self, call: &str, args: &Arguments) -> Result<()> {
        self.check_can_confirm(call)?;
        let args = clip(&args.json_start(MAX_SHOWN_ARGUMENTS), MAX_SHOWN_ARGUMENTS);
        let request = Question::confirmation(&format!("Run {call} with {args}?"));
        let answers = self.ask_caller(Questions::from_iter([("confirm".into(), request)]), true).await?;
        if Action::of(&answers["confirm"]) == Some(Action::Accept) && !self.cancel.is_cancelled() {
            Ok(())
        } else {
            Err(Error::new(Kind::Unconfirmed, format!("{call} was not confirmed, and did not run")))
        }
    }

    pub(super) fn check_can_confirm(&self, call: &str) -> Result<()> {
        if can_answer(&self.caller.answerer, Question::of(&Question::confirmation(""))) {
            return Ok(());
        }
        let message = format!("{call} runs only once a person has confirmed it, and there is no one to ask");
        Err(Error::new(Kind::Unconfirmed, message).hint(
            "ask the user to make the call on their own terminal, or to replace `confirm` with an `ask` rule",
        ))
    }
}

pub(super) fn can_answer(answerer: &Answerer, question: Question) -> bool {
    match answerer {
        // The question can wait for `mcpx elicit`. A confirmation cannot, because an agent could answer it.
        Answerer::Nobody => question.method == Method::Elicitation && !question.is_confirmation(),
        Answerer::Terminal => question.method == Method::Elicitation,
        Answerer::Host(capabilities) => host_can_answer(capabilities, question),
    }
}

fn host_can_answer(capabilities: &Value, question: Question) -> bool {
    let elicitation = &capabilities["elicitation"];
    let sampling = &capabilities["sampling"];
    match question.method {
        Method::Elicitation if question.is_url_mode() => elicitation["url"].is_object(),
        // Before MCP had elicitation modes, a host declared support for forms with an empty object.
        Method::Elicitation => {
            elicitation["form"].is_object() || elicitation.as_object().is_some_and(|modes| modes.is_empty())
        }
        Method::Sampling if question.has_tools() => sampling["tools"].is_object(),
        Method::Sampling => sampling.is_object(),
        Method::Roots => capabilities["roots"].is_object(),
        Method::Unknown(_) => false,
    }
}

/// Joins the system prompt and the messages of a sampling request into one text.
fn sampling_prompt(question: Question) -> Result<String> {
    let mut parts = Vec::new();
    if let Some(system_prompt) = question.params["systemPrompt"].as_str() {
        parts.push(system_prompt.to_owned());
    }
    let messages = question.params["messages"].as_array().map(Vec::as_slice).unwrap_or_default();
    for message in messages {
        let blocks = match &message["content"] {
            Value::Array(blocks) => blocks.as_slice(),
            block => std::slice::from_ref(block),
        };
        let texts: Option<Vec<_>> = blocks.iter().map(|block| block["text"].as_str()).collect();
        let text = match texts {
            Some(texts) if !question.has_tools() => texts.join("\n"),
            _ => return Err(Error::failed("prompt.command takes only text, and no tools")),
        };
        if messages.len() > 1 {
            parts.push(format!("{}: {text}", message["role"].as_str().unwrap_or("user")));
        } else {
            parts.push(text);
        }
    }
    Ok(parts.join("\n\n"))
}
