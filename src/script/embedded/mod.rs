//! Runs a script on QuickJS in this process, with an event loop for its promises, timers and requests.
//!
//! The script reaches the operating system only through `natives.rs`, which enforces its permissions.

mod memory;
mod modules;
mod natives;
mod watchdog;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rquickjs::function::IntoArgs;
use rquickjs::{Context, Ctx, Function, IntoJs, Module, Object, Runtime, Value};

use self::watchdog::Watchdog;
use super::OnStuck;
use super::host::Host;
use super::program::{self, Program};
use super::requests::{Reply, RequestId};
use crate::error::{Error, Result};

/// This is well below the main thread's 8 MiB.
const STACK_LIMIT: usize = 2 << 20;
const CONTROL: &str = "__mcpxControl";

/// The requests and timers that the script is waiting for.
#[derive(Default)]
struct Pending {
    requests: RefCell<FuturesUnordered<LocalBoxFuture<'static, (RequestId, Reply)>>>,
    timers: RefCell<BTreeSet<(Instant, RequestId)>>,
    /// Timers on which the script called `unref()`. They fire only while the script waits for something else.
    unreferenced: RefCell<BTreeSet<RequestId>>,
}

enum Event {
    Reply(RequestId, Reply),
    Timer(RequestId),
    /// There is nothing to wait for.
    Idle,
}

/// Runs the script to its end. The script's own result or error is stored in `host.state`.
pub fn run(program: &Program, host: &Rc<Host>, on_stuck: OnStuck) -> Result<()> {
    let _watchdog = Watchdog::start(host.state.clone(), host.globals.memory_limit, on_stuck)?;
    let engine_error = |cause: rquickjs::Error| Error::failed(format!("the script engine failed: {cause}"));
    let runtime = Runtime::new_with_alloc(memory::LimitedAllocator { host: host.clone(), used: 0 })
        .map_err(engine_error)?;
    runtime.set_max_stack_size(STACK_LIMIT);
    runtime.set_loader(modules::NameResolver, modules::FileLoader(program.files(&host.setup.namespaces)));
    let interrupt_host = host.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || interrupt_host.state.is_over())));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
        let _ = call_control(&ctx, if is_handled { "handled" } else { "rejected" }, (promise, reason));
    })));
    let context = Context::full(&runtime).map_err(engine_error)?;
    let pending = Rc::new(Pending::default());
    let outcome =
        context.with(|ctx| prepare(&ctx, host, &pending).and_then(|()| run_event_loop(&ctx, host, &pending)));
    // The process is about to exit, and freeing a large heap object by object takes a while.
    std::mem::forget((context, runtime));
    outcome.map_err(engine_error)
}

fn prepare<'js>(ctx: &Ctx<'js>, host: &Rc<Host>, pending: &Rc<Pending>) -> rquickjs::Result<()> {
    let engine = Object::new(ctx.clone())?;
    macro_rules! bind {
        ($object:expr, $name:literal, [$($shared:ident),*], $function:expr) => {{
            $(let $shared = $shared.clone();)*
            $object.set($name, Function::new(ctx.clone(), $function)?)?;
        }};
    }
    bind!(engine, "ask", [host], move |request: String| host.wait(host.serve(&request)).unwrap_or_default());
    bind!(engine, "start", [host, pending], move |id: RequestId, request: String| {
        let host = host.clone();
        pending.requests.borrow().push(async move { (id, host.serve(&request).await) }.boxed_local());
    });
    bind!(engine, "setTimer", [pending], move |timer: RequestId, ms: f64| {
        let delay = Duration::from_secs_f64(ms.min(i32::MAX.into()) / 1e3);
        pending.timers.borrow_mut().insert((Instant::now() + delay, timer));
    });
    bind!(engine, "clearTimer", [pending], move |timer: RequestId| {
        pending.timers.borrow_mut().retain(|(_, other)| *other != timer);
    });
    bind!(engine, "setReferenced", [pending], move |timer: RequestId, is_referenced: bool| {
        let mut unreferenced = pending.unreferenced.borrow_mut();
        if is_referenced {
            unreferenced.remove(&timer);
        } else {
            unreferenced.insert(timer);
        }
    });
    bind!(engine, "load", [], |ctx: Ctx<'js>, name: String| load(&ctx, &name));
    bind!(ctx.globals(), "__mcpxNative", [host], move |request: String| natives::answer(&host, &request));
    let setup = ctx.json_parse(serde_json::to_string(&host.setup).expect("only strings"))?;
    let (start, prelude) = modules::precompiled(ctx)?;
    let control: Object = start.call((engine, setup, prelude))?;
    ctx.globals().prop(CONTROL, control)
}

/// Returns the exports of a built-in module. Unlike `import()`, this is synchronous.
fn load<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Object<'js>> {
    let importer =
        Module::declare(ctx.clone(), format!("for {name}"), format!("export * as all from {name:?}"))?;
    importer.eval()?.0.get("all")
}

/// Calls a function of the control object that start.js returns.
fn call_control<'js>(ctx: &Ctx<'js>, name: &str, args: impl IntoArgs<'js>) -> rquickjs::Result<()> {
    ctx.globals().get::<_, Object>(CONTROL)?.get::<_, Function>(name)?.call(args)
}

fn run_event_loop(ctx: &Ctx, host: &Host, pending: &Pending) -> rquickjs::Result<()> {
    let mut step = call_control(ctx, "run", (Module::import(ctx, program::file_name(0))?,));
    loop {
        let has_thrown = step.is_err() || ctx.drain_jobs().is_err();
        if has_thrown && !host.state.is_over() {
            call_control(ctx, "fail", (ctx.catch(),))?;
        }
        if host.state.is_over() {
            return Ok(());
        }
        let Ok(event) = host.wait(pending.next()) else { return Ok(()) };
        step = match event {
            Event::Reply(id, reply) => call_control(ctx, "settle", (id, reply)),
            Event::Timer(timer) => call_control(ctx, "fireTimer", (timer,)),
            Event::Idle => return call_control(ctx, "finish", ()),
        };
    }
}

impl Pending {
    async fn next(&self) -> Event {
        let reply = std::future::poll_fn(|cx| self.requests.borrow_mut().poll_next_unpin(cx));
        let keeps_running = !self.requests.borrow().is_empty()
            || self.timers.borrow().iter().any(|(_, timer)| !self.unreferenced.borrow().contains(timer));
        let first = self.timers.borrow().first().copied().filter(|_| keeps_running);
        let due = async {
            let (time, _) = first?;
            if time > Instant::now() {
                tokio::time::sleep_until(time.into()).await;
            } else if !self.requests.borrow().is_empty() {
                // Yield, so that a script that polls with zero-delay timers still gets its replies.
                tokio::task::yield_now().await;
            }
            self.timers.borrow_mut().pop_first()
        };
        tokio::select! {
            biased;
            Some((id, reply)) = reply => Event::Reply(id, reply),
            Some((_, timer)) = due => Event::Timer(timer),
            else => Event::Idle,
        }
    }
}

impl<'js> IntoJs<'js> for Reply {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let reply = Object::new(ctx.clone())?;
        reply.set("value", self.value)?;
        reply.set("envelope", self.envelope)?;
        reply.set("error", self.error)?;
        reply.set("hasLongDigits", self.has_long_digits)?;
        Ok(reply.into_value())
    }
}
