//! Turns what a script threw into the error that its author sees.

use serde::Deserialize;

use super::host::Host;
use super::{built_in, syntax};
use crate::config::choices::Permissions;
use crate::error::{Error, Kind, nearest};

const PLUGIN_HINT: &str = "a plugin calls tools with its second argument, as in `run(args, { tools })`";

#[derive(Deserialize)]
pub struct Thrown {
    name: Option<String>,
    message: String,
    /// A JavaScript engine's stack trace.
    stack: Option<String>,
    /// The source lines, innermost first. Python sends these in place of a stack.
    trace: Option<String>,
    hint: Option<String>,
    kind: Option<Kind>,
    tool: Option<String>,
    data: Option<Box<serde_json::Value>>,
}

impl Thrown {
    pub fn into_error(self, host: &Host) -> Error {
        let Self { name, mut message, stack, trace, hint, kind, tool, data } = self;
        let mut trace = trace.unwrap_or_default();
        if let Some(program) = &host.program {
            let frames = program.frames(&stack.unwrap_or_default());
            trace = frames.iter().map(|frame| frame.excerpt()).collect();
            message = program.restore_file_names(message);
            if message == "not a function"
                && let Some(callees) = frames.first().map(|frame| syntax::callees_at(*frame))
                && !callees.is_empty()
            {
                message = format!("{} is not a function", callees.join(" or "));
            }
        }
        let Some(name) = name else {
            return Error { hint, data, ..Error::new(kind.unwrap_or(Kind::Script), message) };
        };
        if kind == Some(Kind::InputNeeded) {
            return Error { hint, data, ..Error::new(Kind::InputNeeded, message + &trace) };
        }
        // A plugin that throws a plain error is telling its caller something, and has no fault to show.
        if host.link.is_some() && name == "Error" {
            return Error { hint, ..Error::new(Kind::Script, message) };
        }
        let tool = match tool {
            Some(tool) if kind == Some(Kind::Tool) => format!("{tool}: "),
            _ => String::new(),
        };
        let error =
            Error { hint, data: None, ..Error::new(Kind::Script, format!("{name}: {tool}{message}{trace}")) };
        let namespaces = &host.setup.namespaces;
        let permissions = host.globals.permissions;
        // Engines give these errors no code, so the hint has to be chosen from the engine's message.
        match (name.as_str(), message.strip_suffix(" is not defined")) {
            ("ReferenceError", Some(missing))
                if host.link.is_some() && !built_in::is_outside_global(missing) =>
            {
                error.hint(PLUGIN_HINT)
            }
            // The plugin's own export hides the global of that name.
            ("TypeError", _) if host.link.is_some() && lacks_a_namespace(&message, &trace) => {
                error.hint(PLUGIN_HINT)
            }
            ("ReferenceError", Some(missing)) if built_in::is_outside_global(missing) => {
                error.hint("this runtime does not have it; --runtime auto picks one that does")
            }
            ("ReferenceError", Some(missing)) => {
                let similar = nearest(missing, namespaces.iter().map(String::as_str));
                error.suggest(&similar, "the namespaces that `mcpx ls` lists are globals")
            }
            ("ReferenceError", None) if let Some(hidden) = shadowed_namespace(&message, namespaces) => {
                error.hint(format!("your variable hides the namespace; rename it, or write tools.{hidden}"))
            }
            ("NotCapable", _) if permissions != Permissions::All => Error {
                message: error.message.replace(", run again with the ", ", which takes deno's "),
                ..error.hint(format!("the script's --permissions are {permissions}"))
            },
            _ => error,
        }
    }
}

/// Whether a message such as `cannot read property 'get' of undefined` is about `tools.NS.get` in the trace.
fn lacks_a_namespace(message: &str, trace: &str) -> bool {
    let Some(property) = message.split('\'').nth(1) else { return false };
    trace.split("tools.").skip(1).any(|rest| rest.split(['.', '(']).nth(1) == Some(property))
}

/// Finds the namespace in a message about a variable that was used before its initialization, as in
/// `const git = await git.status()`. Each engine words this message differently.
fn shadowed_namespace<'a>(message: &str, namespaces: &'a [String]) -> Option<&'a String> {
    let words = || message.split([' ', '\'']);
    if !words().any(|word| word.starts_with("initializ")) {
        return None;
    }
    namespaces.iter().find(|namespace| words().any(|word| word == *namespace))
}
