//! What the WebAssembly code can reach. It gets nothing that is not granted here.

use std::path::PathBuf;

use http_body_util::BodyExt;
use wasmtime::component::{Linker, LinkerInstance, ResourceTable, Val};
use wasmtime::error::Context;
use wasmtime::{Engine, ResourceLimiter, Result, Store, WasmBacktrace, bail};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use crate::stderr;
use crate::values::MAX_BYTES;

#[derive(clap::Args)]
pub struct Grants {
    /// The most memory that it may take, in MiB
    #[arg(long)]
    memory_limit: usize,
    /// A folder that it may read
    #[arg(long)]
    read: Vec<PathBuf>,
    /// A folder that it may read and change
    #[arg(long)]
    write: Vec<PathBuf>,
    /// A variable of this process that it gets too
    #[arg(long)]
    variable: Vec<String>,
    /// Let it send HTTP requests, through the proxy in this process's variables
    #[arg(long)]
    http: bool,
    /// Let it use sockets
    #[arg(long)]
    sockets: bool,
    /// The WebAssembly file, and its arguments
    #[arg(required = true)]
    pub words: Vec<String>,
}

impl Grants {
    fn variables(&self) -> Vec<(String, String)> {
        self.variable.iter().map(|name| (name.clone(), std::env::var(name).unwrap_or_default())).collect()
    }

    pub fn wasi(&self) -> Result<WasiCtxBuilder> {
        let mut wasi = WasiCtxBuilder::new();
        wasi.args(&self.words);
        wasi.envs(&self.variables());
        for (folders, permissions) in [(&self.read, FsPerms::ReadOnly), (&self.write, FsPerms::ReadWrite)] {
            for folder in folders {
                let name = folder.to_string_lossy();
                wasi.preopened_dir(folder, &name, permissions).with_context(|| {
                    format!("its sandbox allows {name}, and WebAssembly can be given only folders")
                })?;
            }
        }
        wasi.allow_tcp(self.sockets).allow_udp(self.sockets).allow_ip_name_lookup(self.sockets);
        if self.sockets {
            wasi.inherit_network();
        }
        Ok(wasi)
    }

    pub fn limits(&self) -> MemoryLimit {
        MemoryLimit { mebibytes: self.memory_limit, used: 0 }
    }
}

/// One limit for all of a guest's memories and tables together.
pub struct MemoryLimit {
    mebibytes: usize,
    used: usize,
}

impl MemoryLimit {
    fn take(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.mebibytes << 20 {
            bail!("it needs more memory than its memoryLimit of {} MiB", self.mebibytes);
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}

pub struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    sender: HttpSender,
    table: ResourceTable,
    limit: MemoryLimit,
}

impl Guest {
    /// The store's code is interrupted when the engine's epoch is next incremented.
    pub fn store(engine: &Engine, wasi: WasiCtx, grants: &Grants) -> Store<Self> {
        let sender = HttpSender { is_allowed: grants.http, client: None };
        let guest = Self {
            wasi,
            http: WasiHttpCtx::new(),
            sender,
            table: ResourceTable::new(),
            limit: grants.limits(),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.limit);
        store.set_epoch_deadline(1);
        // This bounds what one result may take in this process. Each byte of a list becomes a `Val`.
        store.set_hostcall_fuel(MAX_BYTES * size_of::<Val>() + (1 << 20));
        store
    }

    pub fn linker(engine: &Engine, grants: &Grants) -> Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        for version in ["0.2.0-draft", "0.2.0-rc.1"] {
            add_config(&mut linker.instance(&format!("wasi:config/store@{version}"))?, grants)?;
        }
        Ok(linker)
    }
}

/// Some components read their settings with `wasi:config`. They get their variables that way too.
fn add_config(interface: &mut LinkerInstance<Guest>, grants: &Grants) -> Result<()> {
    let ok = |value: Val| Val::Result(Ok(Some(value.into())));
    let variables = grants.variables();
    let pair = |(name, value): (String, String)| Val::Tuple(vec![Val::String(name), Val::String(value)]);
    let all = Val::List(variables.iter().cloned().map(pair).collect());
    interface.func_new("get-all", move |_, _, _, results| {
        results.fill(ok(all.clone()));
        Ok(())
    })?;
    interface.func_new("get", move |_, _, args, results| {
        let found = variables.iter().find(|(name, _)| matches!(args, [Val::String(key)] if key == name));
        results.fill(ok(Val::Option(found.map(|(_, value)| Val::String(value.clone()).into()))));
        Ok(())
    })
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.sender }
    }
}

struct HttpSender {
    is_allowed: bool,
    /// Made for the first request, since loading the system's certificates takes a while.
    client: Option<reqwest::Client>,
}

type Completion = Box<dyn Future<Output = Result<(), HttpError>> + Send>;

impl HttpSender {
    fn client(&mut self) -> Result<reqwest::Client, HttpError> {
        if !self.is_allowed {
            stderr::print(
                b"an HTTP request was refused; to allow it, list its host in mcpx.sandbox.network\n",
            );
            return Err(HttpError::HttpRequestDenied);
        }
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        // The guest follows redirects and decodes bodies itself.
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = builder.no_gzip().no_brotli().no_deflate().no_zstd().build().map_err(http_error)?;
        Ok(self.client.insert(client).clone())
    }
}

impl WasiHttpHooks for HttpSender {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Completion,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Completion), HttpError>> + Send> {
        let client = self.client();
        Box::new(async move {
            let client = client?;
            let request = request.map(|body| reqwest::Body::wrap_stream(body.into_data_stream()));
            let response =
                client.execute(request.try_into().map_err(http_error)?).await.map_err(http_error)?;
            let response = http::Response::from(response).map(|body| body.map_err(http_error).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Completion))
        })
    }
}

fn http_error(cause: reqwest::Error) -> HttpError {
    let cause = format!("{:#}", wasmtime::Error::new(cause.without_url()));
    stderr::print(format!("an HTTP request failed: {cause}\n").as_bytes());
    HttpError::InternalError(Some(cause))
}

/// An error in one line. A trap's backtrace is left out, since it shows the guest's runtime and not its code.
pub fn describe(error: &wasmtime::Error) -> String {
    if error.is::<WasmBacktrace>() { error.root_cause().to_string() } else { format!("{error:#}") }
}
