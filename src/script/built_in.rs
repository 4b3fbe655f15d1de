//! The globals and modules that a script has without defining them: mcpx's own, and those of the runtimes.

use std::path::Path;

use crate::config::scripts::CLIENT;

/// The globals of mcpx's script API. The client file exports these, and the namespaces.
pub const API: [&str; 12] = [
    "tools", "call", "batch", "search", "describe", "readResource", "artifact", "emit", "log", "session",
    "onElicit", "ToolError",
];

const EMBEDDED_GLOBALS: &[&str] = &[
    "AggregateError", "Array", "ArrayBuffer", "AsyncDisposableStack", "Atomics", "BigInt", "BigInt64Array",
    "BigUint64Array", "Boolean", "DOMException", "DataView", "Date", "DisposableStack", "Error", "EvalError",
    "FinalizationRegistry", "Float16Array", "Float32Array", "Float64Array", "Function", "Infinity",
    "Int16Array", "Int32Array", "Int8Array", "Iterator", "JSON", "Map", "Math", "NaN", "Number", "Object",
    "Promise", "Proxy", "RangeError", "ReferenceError", "Reflect", "RegExp", "Set", "SharedArrayBuffer",
    "String", "SuppressedError", "Symbol", "SyntaxError", "TextDecoder", "TextEncoder", "TypeError",
    "URIError", "URL", "URLSearchParams", "Uint16Array", "Uint32Array", "Uint8Array", "Uint8ClampedArray",
    "WeakMap", "WeakRef", "WeakSet", "arguments", "atob", "btoa", "clearInterval", "clearTimeout", "console",
    "decodeURI", "decodeURIComponent", "encodeURI", "encodeURIComponent", "escape", "eval", "globalThis",
    "isFinite", "isNaN", "parseFloat", "parseInt", "performance", "process", "queueMicrotask", "setInterval",
    "setTimeout", "structuredClone", "undefined", "unescape",
];
/// The globals that deno, bun or node have, and that the embedded engine lacks.
const OUTSIDE_GLOBALS: &[&str] = &[
    "AbortController", "AbortSignal", "Blob", "BroadcastChannel", "Buffer", "Bun", "CompressionStream",
    "CryptoKey", "CustomEvent", "DecompressionStream", "Deno", "Event", "EventSource", "EventTarget", "File",
    "FileReader", "FormData", "HTMLRewriter", "Headers", "Intl", "MessageChannel", "PerformanceObserver",
    "ReadableStream", "Request", "Response", "Temporal", "TextDecoderStream", "TextEncoderStream",
    "TransformStream", "URLPattern", "WebAssembly", "WebSocket", "Worker", "WritableStream", "__dirname",
    "__filename", "addEventListener", "alert", "caches", "clearImmediate", "close", "confirm", "crypto",
    "dispatchEvent", "fetch", "global", "localStorage", "navigator", "postMessage", "prompt",
    "removeEventListener", "reportError", "require", "self", "sessionStorage", "setImmediate",
];
/// Built-in functions that can share their name with a namespace: `fetch(…)` is the function, and
/// `fetch.get(…)` is a tool.
const SHAREABLE: &[&str] =
    &["alert", "batch", "call", "confirm", "describe", "emit", "fetch", "prompt", "readResource", "search"];

/// The modules that can be imported without the `node:` prefix.
const NODE_MODULES: &[&str] = &[
    "assert", "async_hooks", "buffer", "child_process", "cluster", "console", "constants", "crypto", "dgram",
    "dns", "events", "fs", "http", "http2", "https", "module", "net", "os", "path", "perf_hooks", "process",
    "querystring", "readline", "stream", "string_decoder", "timers", "tls", "tty", "url", "util", "v8", "vm",
    "worker_threads", "zlib",
];

pub fn is_outside_global(name: &str) -> bool {
    OUTSIDE_GLOBALS.contains(&name)
}

pub fn is_built_in(name: &str) -> bool {
    API.contains(&name) || EMBEDDED_GLOBALS.contains(&name) || is_outside_global(name) || name == "node:fs"
}

/// Whether a namespace with this name is also available as a global. The answer is the same on every runtime.
pub fn can_be_global(namespace: &str) -> bool {
    !is_built_in(namespace) || SHAREABLE.contains(&namespace)
}

pub fn is_node_module(specifier: &str) -> bool {
    specifier.starts_with("node:") || NODE_MODULES.contains(&specifier.split('/').next().unwrap_or_default())
}

/// Whether an import specifier names the client file, which mcpx supplies.
pub fn is_client(specifier: &str) -> bool {
    is_path(specifier) && Path::new(specifier).file_stem().is_some_and(|stem| stem == CLIENT)
}

/// Whether an import specifier names a file, and not a package or a built-in module.
pub fn is_path(specifier: &str) -> bool {
    ["./", "../", "/", "file:"].iter().any(|start| specifier.starts_with(start))
}
