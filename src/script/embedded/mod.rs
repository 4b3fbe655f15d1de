//! Runs a script on QuickJS, in this process: drives its jobs, its timers and its requests.

mod memory;
mod modules;
mod natives;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rquickjs::function::IntoArgs;
use rquickjs::{Context, Ctx, Function, IntoJs, Module, Object, Runtime, Value};

use super::host::{Host, Reply, Ticket};
use super::program::{self, Program};
use crate::error::{Error, Result};

/// Well inside the main thread's 8 MiB.
const STACK_LIMIT: usize = 2 << 20;
const CONTROL: &str = "__mcpxControl";

/// What the script waits for.
#[derive(Default)]
struct Pending {
    requests: RefCell<FuturesUnordered<LocalBoxFuture<'static, (Ticket, Reply)>>>,
    timers: RefCell<BTreeSet<(Instant, Ticket)>>,
    /// Timers that ring only while there is something else to wait for.
    unheld: RefCell<BTreeSet<Ticket>>,
}

enum Event {
    Reply(Ticket, Reply),
    Timer(Ticket),
    /// There is nothing to wait for.
    Idle,
}

/// How it ended is left with the host.
pub fn run(program: &Program, host: &Rc<Host>) -> Result<()> {
    let broken = |cause: rquickjs::Error| Error::failed(format!("the script engine failed: {cause}"));
    let runtime = Runtime::new_with_alloc(memory::Metered { host: host.clone(), used: 0 }).map_err(broken)?;
    runtime.set_max_stack_size(STACK_LIMIT);
    runtime.set_loader(modules::Names, modules::Files(program.files(&host.setup.namespaces)));
    let watched = host.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watched.is_over())));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
        let _ = tell(&ctx, if is_handled { "handled" } else { "rejected" }, (promise, reason));
    })));
    let context = Context::full(&runtime).map_err(broken)?;
    let pending = Rc::new(Pending::default());
    let outcome =
        context.with(|ctx| prepare(&ctx, host, &pending).and_then(|()| drive(&ctx, host, &pending)));
    // The process is about to exit, and freeing a large heap object by object takes a while.
    std::mem::forget((context, runtime));
    outcome.map_err(broken)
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
    bind!(engine, "start", [host, pending], move |ticket: Ticket, request: String| {
        let host = host.clone();
        pending.requests.borrow().push(async move { (ticket, host.serve(&request).await) }.boxed_local());
    });
    bind!(engine, "setTimer", [pending], move |timer: Ticket, ms: f64| {
        let delay = Duration::from_secs_f64(ms.min(i32::MAX.into()) / 1e3);
        pending.timers.borrow_mut().insert((Instant::now() + delay, timer));
    });
    bind!(engine, "clearTimer", [pending], move |timer: Ticket| {
        pending.timers.borrow_mut().retain(|(_, other)| *other != timer);
    });
    bind!(engine, "holdFor", [pending], move |timer: Ticket, holds: bool| {
        let mut unheld = pending.unheld.borrow_mut();
        _ = if holds { unheld.remove(&timer) } else { unheld.insert(timer) };
    });
    bind!(engine, "load", [], |ctx: Ctx<'js>, name: String| load(&ctx, &name));
    bind!(ctx.globals(), "__mcpxNative", [host], move |request: String| natives::answer(&host, &request));
    let setup = ctx.json_parse(serde_json::to_string(&host.setup).expect("only strings"))?;
    let (start, prelude) = modules::precompiled(ctx)?;
    let control: Object = start.call((engine, setup, prelude))?;
    ctx.globals().prop(CONTROL, control)
}

/// The exports of a built-in module. Unlike `import()`, this does not wait for the engine's next turn.
fn load<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Object<'js>> {
    let importer =
        Module::declare(ctx.clone(), format!("for {name}"), format!("export * as all from {name:?}"))?;
    importer.eval()?.0.get("all")
}

/// Calls a function of the control object of start.js.
fn tell<'js>(ctx: &Ctx<'js>, name: &str, args: impl IntoArgs<'js>) -> rquickjs::Result<()> {
    ctx.globals().get::<_, Object>(CONTROL)?.get::<_, Function>(name)?.call(args)
}

fn drive(ctx: &Ctx, host: &Host, pending: &Pending) -> rquickjs::Result<()> {
    let mut step = tell(ctx, "run", (Module::import(ctx, program::file_name(0))?,));
    loop {
        let has_thrown = step.is_err() || ctx.drain_jobs().is_err();
        if has_thrown && !host.is_over() {
            tell(ctx, "fail", (ctx.catch(),))?;
        }
        let Some(Ok(event)) = (!host.is_over()).then(|| host.wait(pending.next())) else { return Ok(()) };
        step = match event {
            Event::Reply(ticket, reply) => tell(ctx, "settle", (ticket, reply)),
            Event::Timer(timer) => tell(ctx, "ring", (timer,)),
            Event::Idle => return tell(ctx, "finish", ()),
        };
    }
}

impl Pending {
    async fn next(&self) -> Event {
        let reply = std::future::poll_fn(|cx| self.requests.borrow_mut().poll_next_unpin(cx));
        let is_held = !self.requests.borrow().is_empty()
            || self.timers.borrow().iter().any(|(_, timer)| !self.unheld.borrow().contains(timer));
        let first = self.timers.borrow().first().copied().filter(|_| is_held);
        let due = async {
            let (time, _) = first?;
            if time > Instant::now() {
                tokio::time::sleep_until(time.into()).await;
            } else if !self.requests.borrow().is_empty() {
                // A script that polls with timers of no length must still get its replies.
                tokio::task::yield_now().await;
            }
            self.timers.borrow_mut().pop_first()
        };
        tokio::select! {
            biased;
            Some((ticket, reply)) = reply => Event::Reply(ticket, reply),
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
