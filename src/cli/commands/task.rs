use serde_json::json;
use serde_json::value::RawValue;

use crate::api::operations::{CancelTask, GetTask, ListTasks, Task, TaskResult};
use crate::cli::{Exit, Invocation, content, output};
use crate::config::Span;
use crate::display::one_line;
use crate::error::Result;

/// Follow the tasks that `call --task` has started in this session
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the tasks with their status (the default)
    List,
    /// Show a task's status
    Get {
        /// The task, as `task list` shows it
        id: String,
    },
    /// Wait for a task, and print its result
    #[command(alias = "wait")]
    Result {
        /// The task, as `task list` shows it
        id: String,
        /// Stop waiting after this long; the task goes on [default: the server's callTimeout]
        #[arg(long, value_name = "TIME")]
        timeout: Option<Span>,
    },
    /// Tell the server to stop a task
    Cancel {
        /// The task, as `task list` shows it
        id: String,
    },
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let tasks = invocation.send_if_running(&ListTasks {})?.unwrap_or_default();
                if tasks.is_empty() && !invocation.json {
                    output::stderr("This session has no task.");
                }
                invocation.show(&tasks, |tasks| tasks.iter().map(line).collect())
            }
            Verb::Get { id } => invocation.show(&invocation.send(&GetTask { id })?, line),
            Verb::Result { id, timeout } => {
                let raw = invocation.send_interactive_with_timeout(&TaskResult { id, timeout }, timeout)?;
                content::print(invocation, "the task", &raw)
            }
            Verb::Cancel { id } => {
                invocation.send(&CancelTask { id: id.clone() })?;
                invocation.show(&json!({"cancelled": id}), |_| format!("cancelled {id}"))
            }
        }
    }
}

/// Returns the task, if the reply says that a call has started one.
pub fn started(raw: &RawValue) -> Option<Task> {
    #[derive(serde::Deserialize)]
    struct Started {
        task: Task,
    }
    serde_json::from_str(raw.get()).ok().map(|Started { task }| task)
}

pub fn line(Task { id, call, status, message }: &Task) -> String {
    one_line(&format!("{id} {call} {status} {}", message.as_deref().unwrap_or_default())) + "\n"
}
