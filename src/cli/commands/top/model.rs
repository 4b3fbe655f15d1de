//! What `top` shows: the daemon's state as rows of text, and what the person has selected.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Map, Value};

use crate::api::ANONYMOUS;
use crate::api::lines::age;
use crate::api::operations::{Approval, CallInFlight, CallRecord, Daemon, Decision, Instance};
use crate::display::{count, size};
use crate::process;

pub const MAX_RECORDS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Instances,
    Sessions,
    Calls,
}

pub const PANES: [Pane; 3] = [Pane::Instances, Pane::Sessions, Pane::Calls];

/// What a row stands for. The selection follows this, so it stays on its row when others come and go.
#[derive(Clone, PartialEq)]
pub enum RowId {
    Instance(u64),
    Session(String),
    Call(u64),
    /// A call that has ended, by its time.
    Record(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Active,
    Waiting,
    Failed,
}

pub struct Row {
    pub id: RowId,
    pub cells: Vec<String>,
    pub tone: Tone,
    /// The server whose log belongs to the row.
    pub server: Option<String>,
    /// All that the cells may have had to cut.
    pub details: String,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Cancel(u64),
    StopInstance { id: u64, restart: bool },
    StopSession(String),
    Answer { id: String, decision: Decision },
    ReadLog(String),
    Quit,
}

/// Text that covers the panes, and the keys that answer it.
pub struct Overlay {
    pub title: String,
    pub text: String,
    /// Each key, with its label and its action.
    pub choices: Vec<(char, &'static str, Action)>,
    /// How many lines it is scrolled up from its end.
    pub scroll: usize,
    /// Keys that were typed before it was on the screen are no answer to it.
    pub has_been_drawn: bool,
}

impl Overlay {
    pub fn new(title: String, text: String, choices: Vec<(char, &'static str, Action)>) -> Self {
        Self { title, text, choices, scroll: 0, has_been_drawn: false }
    }

    pub fn log(server: &str, entries: &[Map<String, Value>]) -> Self {
        let line = |entry: &Map<String, Value>| {
            let field = |name| entry.get(name).and_then(Value::as_str).unwrap_or_default();
            format!("{} {}", time_of_day(field("time")), field("message").replace('\t', "    "))
        };
        let text = entries.iter().map(line).collect::<Vec<_>>().join("\n");
        Self::new(format!("The log of {server}"), text, Vec::new())
    }
}

pub struct Model {
    home: PathBuf,
    pub daemon: Option<Daemon>,
    /// When `daemon` was fetched. The ages in it count from then.
    fetched_at: Instant,
    pub approvals: Vec<Approval>,
    /// Newest first.
    records: VecDeque<CallRecord>,
    processes: Option<process::Table>,
    /// By pid.
    memory: HashMap<u32, u64>,
    pub focus: Pane,
    /// For each pane, the selected row and the index at which it was last seen.
    pub selections: [(Option<RowId>, usize); 3],
    pub overlay: Option<Overlay>,
    pub message: String,
}

fn time_of_day(time: &str) -> &str {
    time.get(11..19).unwrap_or_default()
}

fn latency(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1}ms"),
        ..1000.0 => format!("{ms:.0}ms"),
        _ => format!("{:.1}s", ms / 1000.0),
    }
}

/// Only the largest unit, as in `2h`.
fn short_age(ms: u64) -> String {
    age(ms).split(' ').next().unwrap_or_default().to_owned()
}

impl Model {
    pub fn new(home: PathBuf) -> Self {
        Self {
            home,
            daemon: None,
            fetched_at: Instant::now(),
            approvals: Vec::new(),
            records: VecDeque::new(),
            processes: None,
            memory: HashMap::new(),
            focus: Pane::Instances,
            selections: Default::default(),
            overlay: None,
            message: String::new(),
        }
    }

    pub fn set_status(&mut self, daemon: Option<Daemon>, approvals: Vec<Approval>) {
        // The ids of a daemon that has stopped may mean other things to the next one.
        if daemon.is_none() {
            self.overlay.take_if(|overlay| !overlay.choices.is_empty());
        }
        self.daemon = daemon;
        self.approvals = approvals;
        self.fetched_at = Instant::now();
    }

    pub fn set_records(&mut self, records: Vec<CallRecord>) {
        self.records.clear();
        self.add_records(records);
    }

    pub fn add_records(&mut self, records: Vec<CallRecord>) {
        for record in records.into_iter().filter(|record| record.request != "script") {
            if !self.records.iter().any(|known| known.time == record.time) {
                self.records.push_front(record);
                self.records.truncate(MAX_RECORDS);
            }
        }
    }

    pub fn set_processes(&mut self, processes: process::Table) {
        self.processes = Some(processes);
        self.memory.clear();
    }

    /// Adds up the memory of the instances that have none yet.
    pub fn measure(&mut self) {
        let (Some(processes), Some(daemon)) = (&self.processes, &self.daemon) else { return };
        for pid in daemon.instances.iter().filter_map(|instance| instance.pid) {
            self.memory.entry(pid).or_insert_with(|| processes.memory_under(pid).unwrap_or_default());
        }
    }

    fn instances(&self) -> &[Instance] {
        self.daemon.as_ref().map_or(&[], |daemon| &daemon.instances)
    }

    fn calls(&self) -> &[CallInFlight] {
        self.daemon.as_ref().map_or(&[], |daemon| &daemon.calls)
    }

    /// The calls that end when this instance, or this session's instances, are stopped.
    pub fn calls_ended_with(&self, row: &RowId) -> impl Iterator<Item = &CallInFlight> {
        let is_stopped = move |instance: &Instance| match row {
            RowId::Instance(id) => instance.id == *id,
            RowId::Session(id) => instance.key.strip_prefix("session:") == Some(id),
            RowId::Call(_) | RowId::Record(_) => false,
        };
        self.calls().iter().filter(move |call| {
            self.instances().iter().any(|instance| Some(instance.id) == call.instance && is_stopped(instance))
        })
    }

    fn now(&self, age_ms: u64) -> u64 {
        age_ms + self.fetched_at.elapsed().as_millis() as u64
    }

    fn memory_of<'a>(&self, instances: impl IntoIterator<Item = &'a Instance>) -> String {
        let bytes: u64 = instances.into_iter().filter_map(|instance| self.memory.get(&instance.pid?)).sum();
        if bytes == 0 { String::new() } else { size(bytes) }
    }

    fn short_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) => Path::new("~").join(rest).display().to_string().trim_end_matches('/').to_owned(),
            Err(_) => path.display().to_string(),
        }
    }

    pub fn heading(&self) -> String {
        let Some(daemon) = &self.daemon else {
            return "mcpx is not running; the next command starts it".into();
        };
        let instances = count(daemon.instances.len(), "instance");
        let calls = count(daemon.calls.len(), "call");
        let memory = self.memory_of(&daemon.instances);
        format!(
            "mcpx  up {}  {instances}  {calls} in flight  {memory}",
            short_age(self.now(daemon.uptime_ms))
        )
    }

    pub fn rows(&self, pane: Pane) -> Vec<Row> {
        match pane {
            Pane::Instances => self.instances().iter().map(|instance| self.instance_row(instance)).collect(),
            Pane::Sessions => self.session_rows(),
            Pane::Calls => {
                let in_flight = self.calls().iter().map(|call| self.call_row(call));
                in_flight.chain(self.records.iter().map(record_row)).collect()
            }
        }
    }

    fn instance_row(&self, instance: &Instance) -> Row {
        let state = instance.shown_state(self.calls());
        let directory = instance.directory.as_deref().map(|dir| self.short_path(dir)).unwrap_or_default();
        let scope = instance.scope.to_string();
        let owner =
            instance.key.strip_prefix("session:").or(instance.key.starts_with("dir:").then_some(&scope));
        let pid = instance.pid.map(|pid| format!("pid {pid}, ")).unwrap_or_default();
        Row {
            id: RowId::Instance(instance.id),
            cells: vec![
                instance.shown_name(),
                state.to_owned(),
                owner.unwrap_or(&instance.key).to_owned(),
                directory.clone(),
                instance.calls.to_string(),
                instance.mean_ms.as_ref().and_then(|ms| ms.as_f64()).map(latency).unwrap_or_default(),
                self.memory_of([instance]),
            ],
            tone: match state {
                "ready" => Tone::Plain,
                "busy" => Tone::Active,
                "starting" | "ending" => Tone::Waiting,
                _ => Tone::Failed,
            },
            server: Some(instance.server.clone()),
            details: format!(
                "{} ({pid}{}) up {} {directory}",
                instance.shown_name(),
                owner.unwrap_or(&instance.key),
                short_age(self.now(instance.age_ms))
            ),
        }
    }

    /// The sessions that have an instance or a call in flight, or made one of the last calls.
    fn session_rows(&self) -> Vec<Row> {
        #[derive(Default)]
        struct Session<'a> {
            instances: Vec<&'a Instance>,
            in_flight: usize,
            directory: Option<&'a str>,
            last_call: Option<String>,
        }
        let mut sessions = BTreeMap::<&str, Session>::new();
        for instance in self.instances() {
            if let Some(id) = instance.key.strip_prefix("session:") {
                sessions.entry(id).or_default().instances.push(instance);
            }
        }
        for call in self.calls() {
            let session = sessions.entry(&call.origin.session).or_default();
            session.in_flight += 1;
            session.directory = Some(&call.origin.directory);
            session.last_call = Some(call.call.clone());
        }
        for record in &self.records {
            let session = sessions.entry(&record.origin.session).or_default();
            session.directory.get_or_insert(&record.origin.directory);
            session.last_call.get_or_insert_with(|| record.subject());
        }
        sessions.retain(|id, session| !id.starts_with(ANONYMOUS) || !session.instances.is_empty());
        let row = |(id, session): (&str, Session)| {
            let directory = session.directory.map(|dir| self.short_path(dir.as_ref())).unwrap_or_default();
            Row {
                id: RowId::Session(id.to_owned()),
                details: format!("session {id} {directory}"),
                cells: vec![
                    id.to_owned(),
                    directory,
                    session.last_call.unwrap_or_default(),
                    session.instances.len().to_string(),
                    self.memory_of(session.instances),
                ],
                tone: if session.in_flight > 0 { Tone::Active } else { Tone::Plain },
                server: None,
            }
        };
        sessions.into_iter().map(row).collect()
    }

    fn call_row(&self, call: &CallInFlight) -> Row {
        let instance = self.instances().iter().find(|instance| Some(instance.id) == call.instance);
        Row {
            id: RowId::Call(call.id),
            cells: vec![
                "now".into(),
                call.call.clone(),
                call.origin.named_session().unwrap_or("-").to_owned(),
                call.state(),
                short_age(self.now(call.age_ms)),
            ],
            tone: if call.waits_for.is_some() { Tone::Waiting } else { Tone::Active },
            server: instance.map(|instance| instance.server.clone()),
            details: format!("{} ({}) {}", call.call, call.origin.description(), call.state()),
        }
    }
}

fn record_row(record: &CallRecord) -> Row {
    Row {
        id: RowId::Record(record.time.clone()),
        cells: vec![
            time_of_day(&record.time).to_owned(),
            record.subject(),
            record.origin.named_session().unwrap_or("-").to_owned(),
            record.outcome_in_full(),
            latency(record.milliseconds()),
        ],
        tone: if record.outcome.is_error() { Tone::Failed } else { Tone::Plain },
        server: record.server.clone(),
        details: format!("{} ({})", record.subject(), record.origin.description()),
    }
}
