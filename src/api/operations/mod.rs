//! Each operation's parameters and reply, with one file for each subject. The replies are also what `--json`
//! prints.

mod activity;
mod approvals;
mod calls;
mod control;
mod discovery;
mod harness;
mod history;
mod locks;
mod logins;
mod policy;
mod preflight;
mod sessions;
mod tasks;

use schemars::{Schema, SchemaGenerator};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::activity::*;
pub use self::approvals::*;
pub use self::calls::*;
pub use self::control::*;
pub use self::discovery::*;
pub use self::harness::*;
pub use self::history::*;
pub use self::locks::*;
pub use self::logins::*;
pub use self::policy::*;
pub use self::preflight::*;
pub use self::sessions::*;
pub use self::tasks::*;
use super::Operation;
pub use super::questions::{Answer, Awaiting, ListQuestions, Resume};
pub use super::script::{Artifact, Exec, ReadArtifact, ResultLimit, SaveArtifact};
use crate::catalog::budget;

macro_rules! implement_operations {
    ($($name:literal: $params:ty => $reply:ty,)*) => {
        $(impl Operation for $params {
            const NAME: &'static str = $name;
            type Reply = $reply;
        })*

        /// Each operation's name, with the schemas of its parameters and its reply.
        pub fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema, Schema)> {
            vec![$(($name, generator.subschema_for::<$params>(), generator.subschema_for::<$reply>())),*]
        }
    };
}

/// The one list of operations: name, parameters and reply. It passes them all to the macro `$callback`.
/// The daemon's routes and the OpenAPI document are both made from it.
macro_rules! with_all_operations {
    ($callback:ident) => {
        $callback! {
            "ls": Ls => Vec<Namespace>,
            "search": Search => Vec<Found>,
            "search/prepare": PrepareSearch => (),
            "search/compare": Compare => Vec<f32>,
            "ls/tools": ListTools => Vec<Found>,
            "types": Types => Vec<Declarations>,
            "types/raw": RawTools => Vec<Box<RawValue>>,
            "catalog": Overview => budget::Overview,
            "call": Call => Box<RawValue>,
            "resources/list": ListResources => Vec<Map<String, Value>>,
            "resources/read": ReadResource => Box<RawValue>,
            "prompts/list": ListPrompts => Vec<Map<String, Value>>,
            "prompts/get": GetPrompt => Box<RawValue>,
            "resources/watch": WatchResource => (),
            "complete": Complete => Box<RawValue>,
            "offers": Offers => Vec<Offer>,
            "changes": Changes => (),
            "question/list": ListQuestions => Vec<Awaiting>,
            "question/answer": Answer => Box<RawValue>,
            "question/resume": Resume => Box<RawValue>,
            "approval/list": ListApprovals => Vec<Approval>,
            "approval/answer": AnswerApproval => (),
            "task/list": ListTasks => Vec<Task>,
            "task/get": GetTask => Task,
            "task/result": TaskResult => Box<RawValue>,
            "task/cancel": CancelTask => (),
            "auth/status": Logins => Vec<LoginStatus>,
            "auth/begin": BeginLogin => Option<String>,
            "auth/finish": FinishLogin => LoginStatus,
            "auth/device/begin": BeginDeviceLogin => Option<DeviceCode>,
            "auth/device/finish": FinishDeviceLogin => LoginStatus,
            "auth/logout": Logout => LoginStatus,
            "exec": Exec => Box<RawValue>,
            "artifact/limit": ResultLimit => usize,
            "artifact/save": SaveArtifact => Artifact,
            "artifact/read": ReadArtifact => String,
            "script/globals": ScriptGlobals => Globals,
            "script/functions": Functions => Vec<String>,
            "script/diagnose": Diagnose => Vec<Finding>,
            "policy/check": CheckPolicy => PolicyReport,
            "lock/draft": DraftLock => Box<RawValue>,
            "status": Status => Daemon,
            "explain": Explain => Explanation,
            "events": Events => (),
            "session/list": ListSessions => Vec<Session>,
            "session/name": NameSession => Session,
            "session/keepalive": KeepAlive => Session,
            "session/stop": StopSession => Session,
            "session/hold": HoldSession => (),
            "harness/settings": HarnessSettings => Vec<Setting>,
            "harness/record": RecordTool => (),
            "log": ReadLog => Vec<Map<String, Value>>,
            "log/calls": ReadCalls => Vec<CallRecord>,
            "log/script": RecordScript => (),
            "activity": FollowActivity => (),
            "call/cancel": CancelCall => (),
            "instance/stop": StopInstance => Vec<CallInFlight>,
            "server/stop": StopServer => StoppedServer,
            "server/probe": Probe => Vec<ProbeFinding>,
            "stats": Stats => Vec<ToolStats>,
            "refresh": Refresh => Vec<Namespace>,
            "restart": Restart => Vec<Namespace>,
            "stop": Stop => (),
        }
    };
}
pub(crate) use with_all_operations;

with_all_operations!(implement_operations);
