//! The pipeline against a fake source. No process is started, and time is tokio's paused clock.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::subscriber::DefaultGuard;

use crate::api::Caller;
use crate::api::operations::{Call, Complete, GetPrompt, ReadResource, Refresh};
use crate::catalog::Listing;
use crate::config::Env;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::ops::{Core, RequestContext, Run};
use crate::source::{Context, Request, Source, SourceFactory, StartFuture, StartOptions};

/// A server with one tool, `work`, which takes `seconds`, and one prompt, `greet`.
/// From its second listing on, it also has the tool `added`.
#[derive(Clone, Default)]
struct Fake {
    start_time: Duration,
    relisting_time: Duration,
    panics_at_start: bool,
    ignores_probes: bool,
    listings: Arc<Mutex<usize>>,
    calls: Arc<Mutex<usize>>,
}

fn raw(value: Value) -> Box<RawValue> {
    to_raw_value(&value).unwrap()
}

impl SourceFactory for Fake {
    fn start<'a>(&'a self, _: &'a StartOptions<'a>, _: &'a Context) -> StartFuture<'a> {
        Box::pin(async {
            sleep(self.start_time).await;
            assert!(!self.panics_at_start);
            Ok(Arc::new(self.clone()) as _)
        })
    }
}

impl Source for Fake {
    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(async {
            *lock(&self.listings) += 1;
            let schema =
                json!({"type": "object", "properties": {"seconds": {"type": "integer"}, "fail": {}}});
            let mut tools = vec![raw(json!({"name": "work", "inputSchema": schema}))];
            if *lock(&self.listings) > 1 {
                sleep(self.relisting_time).await;
                tools.push(raw(json!({"name": "added"})));
            }
            Ok(Listing { tools, prompts: vec![raw(json!({"name": "greet"}))], ..Listing::default() })
        })
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        Box::pin(async move {
            *lock(&self.calls) += 1;
            let Request::Tool { args, .. } = request else { return Ok(raw(json!({}))) };
            let args = args.into_value()?;
            context.with_deadline(sleep(Duration::from_secs(args["seconds"].as_u64().unwrap_or(0)))).await?;
            match args["fail"].as_str() {
                Some("tool") => Ok(raw(
                    json!({"isError": true, "content": [{"type": "text", "text": "bad key hunter2hunter2"}]}),
                )),
                Some("panic") => panic!("a bug"),
                Some("hang") => std::future::pending().await,
                Some(_) => Err(Error::failed("it broke")),
                None => Ok(raw(json!({"content": []}))),
            }
        })
    }

    fn probe(&self) -> BoxFuture<'_, ()> {
        if self.ignores_probes { Box::pin(std::future::pending()) } else { Box::pin(async {}) }
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Value>>>);

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        lock(&self.0).push(serde_json::from_slice(line)?);
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Setup {
    core: Arc<Core>,
    caller: Arc<Caller>,
    log: Log,
    _logging: DefaultGuard,
    _dir: TempDir,
}

impl Setup {
    /// A daemon whose one server, `fake`, has these options.
    fn new(fake: &Fake, options: Value) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config = dir.path().join("config.json");
        let entry = json!({"command": "never-run", "env": {"API_KEY": "hunter2hunter2"}, "mcpx": options});
        std::fs::write(&config, json!({"mcpServers": {"fake": entry}}).to_string()).unwrap();
        let env = Env::from_iter([("HOME", dir.path().to_str().unwrap())]);
        let caller =
            Caller { cwd: dir.path().into(), env, config: Some(config), ..Caller::this_process().unwrap() };
        let socket = Some(dir.path().join("unused.sock"));
        let core = Core::new(caller.clone(), dir.path(), Box::new(fake.clone()), false, socket);
        let log = Log::default();
        let subscriber =
            tracing_subscriber::fmt().json().flatten_event(true).with_writer(Mutex::new(log.clone()));
        let _logging = tracing::subscriber::set_default(subscriber.finish());
        Self { core, caller: caller.into(), log, _logging, _dir: dir }
    }

    /// Runs the operation as a command of its own.
    async fn run<O: Run>(&self, operation: O, cancel: CancellationToken) -> Result<O::Reply> {
        let now = std::time::Instant::now();
        let notices = mpsc::channel(100).0;
        let ctx = RequestContext::new(
            &self.core,
            self.caller.clone(),
            now,
            self.core.invocation(None),
            cancel,
            notices,
        );
        operation.run(&ctx.await?).await
    }

    async fn call(&self, tool: &str, args: Value, timeout: &str) -> Result<Box<RawValue>> {
        let call = Call {
            tool: tool.into(),
            args: Some(raw(args)),
            timeout: timeout.parse().ok(),
            ..Call::default()
        };
        self.run(call, CancellationToken::new()).await
    }

    /// The kind and the outcome of each record.
    fn records(&self) -> Vec<String> {
        let describe =
            |line: &Value| Some(format!("{} {}", line["request"].as_str()?, line["outcome"].as_str()?));
        lock(&self.log.0).iter().filter_map(describe).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_leaves_one_record_whatever_its_outcome() {
    for (tool, args, outcome, sent) in [
        ("fake.work", json!({}), "ok", 1),
        ("fake.work", json!({"fail": "tool"}), "tool-error", 1),
        ("fake.work", json!({"fail": "source"}), "failed", 1),
        ("fake.work", json!({"seconds": 9}), "timeout", 1),
        ("fake.work", json!({"seconds": "many"}), "refused", 0),
        ("fake.other", json!({}), "refused", 0),
        ("other.work", json!({}), "refused", 0),
    ] {
        let fake = Fake::default();
        let setup = Setup::new(&fake, json!({}));
        let _ = setup.call(tool, args, "5s").await;
        assert_eq!(setup.records(), [format!("tool {outcome}")]);
        assert_eq!(*lock(&fake.calls), sent);
        assert_eq!(setup.core.stats.by_tool().await.unwrap().len(), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_call_is_recorded_and_not_sent() {
    let fake = Fake::default();
    let setup = Setup::new(&fake, json!({"confirm": ["work"]}));
    assert_eq!(setup.call("fake.work", json!({}), "5s").await.unwrap_err().kind, Kind::Unconfirmed);
    assert_eq!(setup.records(), ["tool refused"]);
    assert_eq!(*lock(&fake.calls), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_recorded() {
    let setup = Setup::new(&Fake::default(), json!({}));
    let cancel = CancellationToken::new();
    let call = Call { tool: "fake.work".into(), args: Some(raw(json!({"seconds": 9}))), ..Call::default() };
    let cancel_soon = async {
        sleep(Duration::from_secs(1)).await;
        cancel.cancel();
    };
    let (outcome, ()) = tokio::join!(setup.run(call, cancel.clone()), cancel_soon);
    assert!(outcome.unwrap_err().is_cancelled);
    assert_eq!(setup.records(), ["tool cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn other_requests_leave_one_record_each() {
    let setup = Setup::new(&Fake::default(), json!({}));
    let never = CancellationToken::new;
    let read = ReadResource { namespace: Some("fake".into()), uri: "memo://private".into() };
    setup.run(read, never()).await.unwrap();
    for prompt in ["fake.greet", "fake.other"] {
        let _ = setup.run(GetPrompt { prompt: prompt.into(), args: Default::default() }, never()).await;
    }
    setup.run(Complete { namespace: "fake".into(), params: Default::default() }, never()).await.unwrap();
    setup.run(Refresh { namespace: None }, never()).await.unwrap();
    assert_eq!(setup.records(), ["resource ok", "prompt ok", "prompt refused", "completion ok", "list ok"]);
    assert!(!json!(*lock(&setup.log.0)).to_string().contains("private"));
}

#[tokio::test(start_paused = true)]
async fn listing_again_counts_toward_the_deadline() {
    let setup = Setup::new(&Fake { relisting_time: Duration::from_secs(50), ..Fake::default() }, json!({}));
    setup.call("fake.work", json!({}), "5s").await.unwrap();
    let began = tokio::time::Instant::now();
    let error = setup.call("fake.work", json!({"seconds": "many"}), "1s").await.unwrap_err();
    assert_eq!((error.kind, began.elapsed().as_secs()), (Kind::Arguments, 1));
    let error = setup.call("fake.work", json!({"seconds": "many"}), "60s").await.unwrap_err();
    assert_eq!((error.kind, began.elapsed().as_secs()), (Kind::Arguments, 3));
}

#[tokio::test(start_paused = true)]
async fn listings_that_find_nothing_new_are_spaced_out() {
    let fake = Fake::default();
    let setup = Setup::new(&fake, json!({}));
    for _ in 0..50 {
        setup.call("fake.other", json!({}), "5s").await.unwrap_err();
    }
    // The start, the listing that finds `added`, and four more.
    assert_eq!(*lock(&fake.listings), 6);
    sleep(Duration::from_secs(1)).await;
    setup.call("fake.other", json!({}), "5s").await.unwrap_err();
    assert_eq!(*lock(&fake.listings), 7);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_only_its_own_request() {
    let setup = Setup::new(&Fake::default(), json!({}));
    let (broken, other) = tokio::join!(
        setup.call("fake.work", json!({"fail": "panic", "seconds": 1}), "5s"),
        setup.call("fake.work", json!({"seconds": 2}), "5s"),
    );
    assert!(broken.unwrap_err().message.contains("hit a bug") && other.is_ok());
    assert_eq!(setup.records(), ["tool failed", "tool ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_at_a_start_leaves_no_caller_waiting() {
    let setup = Setup::new(&Fake { panics_at_start: true, ..Fake::default() }, json!({}));
    assert!(setup.call("fake.work", json!({}), "5s").await.unwrap_err().message.contains("hit a bug"));
    assert!(setup.core.status().instances.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_silent_instance_is_replaced_15_seconds_after_its_last_caller_gave_up() {
    let setup = Setup::new(&Fake { ignores_probes: true, ..Fake::default() }, json!({}));
    let began = tokio::time::Instant::now();
    let state_during_the_call = async {
        sleep(Duration::from_secs(14)).await;
        setup.core.status().instances[0].state.clone()
    };
    let (long_call, state) =
        tokio::join!(setup.call("fake.work", json!({"seconds": 999}), "100s"), state_during_the_call);
    assert_eq!((long_call.unwrap_err().kind, &*state), (Kind::Timeout, "unresponsive"));
    setup.call("fake.work", json!({}), "60s").await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 115);
}

#[tokio::test(start_paused = true)]
async fn a_new_tool_is_found_after_a_listing_that_outlasted_the_first_try() {
    let setup = Setup::new(&Fake { relisting_time: Duration::from_secs(8), ..Fake::default() }, json!({}));
    setup.call("fake.work", json!({}), "5s").await.unwrap();
    assert_eq!(setup.call("fake.added", json!({}), "5s").await.unwrap_err().kind, Kind::Timeout);
    sleep(Duration::from_secs(5)).await;
    setup.call("fake.added", json!({}), "5s").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_source_that_ignores_the_deadline_is_abandoned() {
    let setup = Setup::new(&Fake::default(), json!({}));
    assert_eq!(setup.call("fake.work", json!({"fail": "hang"}), "5s").await.unwrap_err().kind, Kind::Timeout);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_turn_counts_toward_the_deadline() {
    let setup = Setup::new(&Fake::default(), json!({"sharing": "exclusive"}));
    setup.call("fake.work", json!({}), "5s").await.unwrap();
    let call = || setup.call("fake.work", json!({"seconds": 3}), "5s");
    let (first, second) = tokio::join!(biased; call(), call());
    assert!(first.is_ok());
    let error = second.unwrap_err();
    assert_eq!(error.kind, Kind::Timeout);
    assert!(error.to_string().contains("waiting for its turn"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn starting_the_server_does_not_count_toward_the_deadline() {
    let setup = Setup::new(&Fake { start_time: Duration::from_secs(20), ..Fake::default() }, json!({}));
    setup.call("fake.work", json!({"seconds": 3}), "5s").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failed_result_has_no_secrets() {
    let setup = Setup::new(&Fake::default(), json!({}));
    let result = setup.call("fake.work", json!({"fail": "tool"}), "5s").await.unwrap();
    assert!(result.get().contains("bad key ****"), "{result}");
}
