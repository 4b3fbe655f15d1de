//! Puts a server's questions to the host: as requests of ours, or for a stateless host, as a result.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::exchange::Exchange;
use super::revision;
use super::rpc::{self, Fault};
use crate::api::questions::{Awaiting, Questions, Resume};
use crate::api::{Client, Operation};
use crate::error::{Error, Kind};

impl Exchange {
    /// Runs an operation that may ask questions, or goes on with it where the host comes back with answers.
    ///
    /// The outer error ends the request. The inner one is the operation's.
    pub async fn ask_with_questions(
        &self,
        operation: &impl Operation<Reply = Box<RawValue>>,
    ) -> Result<Result<Value, Error>, Fault> {
        let value = |raw: Box<RawValue>| {
            serde_json::from_str(raw.get())
                .map_err(|cause| Error::failed(format!("cannot pass on its result: {cause}")))
        };
        if !self.is_stateless() {
            let outcome = self.client.ask(operation).await;
            return Ok(self.client.follow(outcome, |awaiting| self.ask_host(awaiting)).await.and_then(value));
        }
        let given = match self.params.get("inputResponses") {
            None => Questions::new(),
            Some(Value::Object(given)) if given.values().all(Value::is_object) => given.clone(),
            Some(_) => {
                return Err(Fault::new(rpc::INVALID_PARAMS, "inputResponses must be an object of results"));
            }
        };
        let resume = async |key: String| self.client.ask(&Resume { key, answers: Some(given.clone()) }).await;
        let open = |outcome: &Result<_, Error>| Awaiting::of(outcome.as_ref().err()?)?.private;
        let outcome = match self.params.get("requestState") {
            Some(state) => match resume(state.as_str().unwrap_or_default().to_owned()).await {
                Err(error) if error.kind == Kind::NotFound => {
                    return Err(Fault::new(rpc::INVALID_PARAMS, "requestState is unknown, used or expired"));
                }
                outcome => outcome,
            },
            // A host may bring the answers that it expects to be asked for, though not to a confirmation.
            None => {
                let outcome = self.client.ask(operation).await;
                match open(&outcome).filter(|open| {
                    !open.is_confirmation && open.questions.keys().any(|key| given.contains_key(key))
                }) {
                    Some(open) => resume(open.key).await,
                    None => outcome,
                }
            }
        };
        match open(&outcome) {
            Some(open) => {
                let questions: Questions = open
                    .questions
                    .into_iter()
                    .map(|(key, question)| (key, revision::question(question, self.terms.revision)))
                    .collect();
                Err(Fault::InputRequired(
                    json!({"resultType": "input_required", "inputRequests": questions, "requestState": open.key}),
                ))
            }
            None => Ok(outcome.and_then(value)),
        }
    }

    async fn ask_host(&self, awaiting: Awaiting) -> Option<Questions> {
        let private = awaiting.private?;
        let abandon = Abandon(Some((self.client.clone(), private.key)));
        let mut answers = Questions::new();
        for (key, question) in private.questions {
            answers.insert(
                key,
                self.host.ask(&self.out, &revision::question(question, self.terms.revision)).await?,
            );
        }
        abandon.disarm();
        Some(answers)
    }
}

/// Ends a waiting call if its request is cancelled while the host is being asked.
struct Abandon(Option<(Client, String)>);

impl Abandon {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for Abandon {
    fn drop(&mut self) {
        if let Some((client, key)) = self.0.take() {
            tokio::spawn(async move { drop(client.ask(&Resume { key, answers: None }).await) });
        }
    }
}
