//! Decides who gets each of a server's questions: the caller's answerer, its model, or no one.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::RequestContext;
use crate::api::questions::{Answerer, ELICITATION, Questions, ROOTS, SAMPLING};
use crate::display::clip;
use crate::error::{Error, Kind, Result};
use crate::process::PromptCommand;
use crate::resolve::Servers;
use crate::source::Audience;

/// In a question's `_meta`, so that a confirmation is still one where the host is another mcpx.
const CONFIRMATION: &str = "dev.mcpx/confirmation";

fn is_confirmation(question: &Value) -> bool {
    question["params"]["_meta"][CONFIRMATION] == true
}

impl RequestContext {
    /// Whom a source tells and asks for this visit's call.
    pub(super) fn audience(&self, servers: &Servers, meta: serde_json::Map<String, Value>) -> Arc<Audience> {
        let ctx = self.clone();
        Arc::new(Audience {
            caller: self.caller.clone(),
            session: self.session(),
            invocation: self.invocation.id.clone(),
            has_model: PromptCommand::of(&servers.settings).is_some(),
            log_level: self.caller.log_level,
            meta,
            notices: self.notices.clone(),
            ask: Box::new(move |questions| ctx.clone().route(questions).boxed()),
        })
    }

    fn model(&self) -> Option<PromptCommand> {
        PromptCommand::of(&self.core.resolver.servers(&self.caller).ok()?.settings)
    }

    /// Whether the caller's own answerer takes this question.
    fn takes(&self, question: &Value) -> bool {
        let Answerer::Host(declared) = &self.caller.answerer else {
            let is_attended = self.caller.answerer != Answerer::Nobody;
            return question["method"] == ELICITATION && (is_attended || !is_confirmation(question));
        };
        let params = &question["params"];
        let elicitation = &declared["elicitation"];
        match question["method"].as_str().unwrap_or_default() {
            ELICITATION if params["mode"] == "url" => elicitation["url"].is_object(),
            // Before there were modes, an empty object meant forms.
            ELICITATION => {
                elicitation["form"].is_object()
                    || elicitation.as_object().is_some_and(|modes| modes.is_empty())
            }
            SAMPLING => {
                declared["sampling"].is_object()
                    && (params["tools"].is_null() || declared["sampling"]["tools"].is_object())
            }
            ROOTS => declared["roots"].is_object(),
            _ => false,
        }
    }

    async fn route(self, questions: Questions) -> Result<Questions> {
        let (theirs, ours): (Questions, Questions) =
            questions.into_iter().partition(|(_, question)| self.takes(question));
        let mut answers = Questions::new();
        for (key, question) in ours {
            let answer = match question["method"].as_str().unwrap_or_default() {
                SAMPLING => {
                    let model = self.model().ok_or_else(|| {
                        Error::failed("it asks for a model's help, and there is no model")
                            .hint("set prompt.command in your own config")
                    })?;
                    self.sample(&model, &question["params"]).await?
                }
                ELICITATION => {
                    let message = question["params"]["message"].as_str().unwrap_or_default();
                    self.warn(format!(
                        "a question was declined, since there is no one here to ask: {}",
                        clip(message, 300)
                    ))
                    .await;
                    json!({"action": "decline"})
                }
                method => {
                    return Err(Error::failed(format!("it asks for {method}, which mcpx cannot answer")));
                }
            };
            answers.insert(key, answer);
        }
        if !theirs.is_empty() {
            let needs_a_person = theirs.values().any(is_confirmation);
            answers.extend(self.put(theirs, needs_a_person).await?);
        }
        // A host's error stands in for its answer.
        match answers.values().find_map(|answer| answer["error"]["message"].as_str()) {
            Some(refusal) => Err(Error::failed(format!("the host refused its question: {refusal}"))),
            None => Ok(answers),
        }
    }

    async fn sample(&self, model: &PromptCommand, params: &Value) -> Result<Value> {
        let mut turns: Vec<String> = params["systemPrompt"].as_str().map(str::to_owned).into_iter().collect();
        let messages = params["messages"].as_array().map_or(&[][..], Vec::as_slice);
        for message in messages {
            let blocks = message["content"]
                .as_array()
                .map_or(std::slice::from_ref(&message["content"]), Vec::as_slice);
            let texts: Option<Vec<_>> = blocks.iter().map(|block| block["text"].as_str()).collect();
            let text = texts
                .filter(|_| params["tools"].is_null())
                .ok_or_else(|| Error::failed("prompt.command takes only text, and no tools"))?
                .join("\n");
            turns.push(if messages.len() > 1 {
                format!("{}: {text}", message["role"].as_str().unwrap_or("user"))
            } else {
                text
            });
        }
        let answer = model.ask(&turns.join("\n\n"), &self.caller.env, &self.caller.cwd).await?;
        Ok(
            json!({"role": "assistant", "content": {"type": "text", "text": answer.trim()}, "model": model.name(), "stopReason": "endTurn"}),
        )
    }

    /// Has the person at the terminal or the host agree to a call.
    pub(super) async fn confirm(&self, call: &str, args: &Value) -> Result<()> {
        let message = format!("Run {call} with {}?", clip(&args.to_string(), 2000));
        let question = json!({"method": ELICITATION, "params": {"message": message, "requestedSchema": {"type": "object", "properties": {}}, "_meta": {CONFIRMATION: true}}});
        if !self.takes(&question) {
            return Err(Error::new(
                Kind::Unconfirmed,
                format!("{call} runs only once a person has confirmed it, and there is no one to ask"),
            )
            .hint("run it on a terminal, or through a host that can ask questions"));
        }
        let answers = self.put(Questions::from_iter([("confirm".into(), question)]), true).await?;
        if answers["confirm"]["action"] == "accept" && !self.cancel.is_cancelled() {
            Ok(())
        } else {
            Err(Error::new(Kind::Unconfirmed, format!("{call} was not confirmed, and did not run")))
        }
    }
}
