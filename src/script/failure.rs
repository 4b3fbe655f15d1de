//! Turns what a script threw into the error that its author sees.

use serde::Deserialize;

use super::host::Host;
use crate::config::choices::Permissions;
use crate::error::{Error, Kind, nearest};
use crate::script::built_in;

#[derive(Deserialize)]
pub struct Thrown {
    name: Option<String>,
    message: String,
    /// An engine's stack, or else the lines and columns themselves, innermost first.
    stack: Option<String>,
    trace: Option<String>,
    hint: Option<String>,
    kind: Option<Kind>,
    tool: Option<String>,
    data: Option<Box<serde_json::Value>>,
}

impl Thrown {
    pub fn explain(self, host: &Host) -> Error {
        let Self { name, mut message, stack, trace, hint, kind, tool, data } = self;
        let mut trace = trace.unwrap_or_default();
        if let Some(program) = &host.program {
            trace = program.frames(&stack.unwrap_or_default()).iter().map(|frame| frame.excerpt()).collect();
            message = program.with_own_names(message);
        }
        let Some(name) = name else {
            return Error { kind: kind.unwrap_or(Kind::Script), message, hint, data };
        };
        if kind == Some(Kind::InputNeeded) {
            return Error { kind: Kind::InputNeeded, message: message + &trace, hint, data };
        }
        let tool =
            tool.filter(|_| kind == Some(Kind::Tool)).map(|tool| format!("{tool}: ")).unwrap_or_default();
        let error = Error {
            kind: Kind::Script,
            message: format!("{name}: {tool}{message}{trace}"),
            hint,
            data: None,
        };
        let mut namespaces = host.setup.namespaces.iter().map(String::as_str);
        let permissions = host.globals.permissions;
        match (name.as_str(), message.strip_suffix(" is not defined")) {
            ("ReferenceError", Some(missing)) if built_in::is_outside_global(missing) => {
                error.hint("this runtime does not have it; --runtime auto picks one that does")
            }
            ("ReferenceError", Some(missing)) => error
                .suggest(&nearest(missing, namespaces), "the namespaces that `mcpx ls` lists are globals"),
            // Each engine has its own words for a variable that is used before it is set.
            ("ReferenceError", None) => {
                let mut words = message.split([' ', '\'']);
                match namespaces
                    .find(|namespace| words.clone().any(|word| word == *namespace))
                    .filter(|_| words.any(|word| word.starts_with("initializ")))
                {
                    Some(hidden) => error.hint(format!(
                        "your variable hides the namespace; rename it, or write tools.{hidden}"
                    )),
                    None => error,
                }
            }
            ("NotCapable", _) if permissions != Permissions::All => Error {
                message: error.message.replace(", run again with the ", ", which takes deno's "),
                ..error.hint(format!("the script's --permissions are {permissions}"))
            },
            _ => error,
        }
    }
}
