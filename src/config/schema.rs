//! The JSON Schema of a config file, for editors.

use serde_json::{Map, Value, json};

use super::adapter::Type;
use super::choices::Permissions;
use super::client::Client;
use super::entry::SYNONYMS;
use super::settings::{self, Declaration, Shape};

/// The schema of a server's `mcpx` block.
pub fn server_options() -> Value {
    let mut options = section("pool");
    options["properties"]["namespace"] =
        text("The name that its tools are called under; by default the server's.");
    options["properties"]["description"] = text("What the server is for. It is listed and searched.");
    options["properties"]["aliasOf"] = text("The server that this is another name for.");
    options["properties"]["within"] = text("It exists only for callers in or below this absolute path.");
    options["properties"]["prelude"] = text("Notes shown at the top of its types.");
    for (key, about) in
        [("tags", "Further words to find it by."), ("profiles", "It exists only under one of these.")]
    {
        options["properties"][key] =
            json!({"type": "array", "items": {"type": "string"}, "description": about});
    }
    options["properties"]["overrides"] = json!({"type": "object", "additionalProperties": {
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "name": text("The name to call the tool by."),
            "description": text("A description in place of the tool's own."),
            "args": {"type": "object", "description": "Arguments to add to every call. They leave its schema."},
        },
    }});
    options
}

fn plugin() -> Value {
    json!({"type": "object", "required": ["script"], "additionalProperties": false, "properties": {
        "script": text("Its TypeScript module."),
        "tools": {
            "type": ["array", "string"], "items": {"type": "string"},
            "description": "The tools whose calls its hooks get, as names or globs; by default all.",
        },
        "permissions": {"enum": Permissions::WORDS, "description": "What it may reach; by default strict."},
        "description": text("What it is for."),
        "mcpx": server_options(),
    }})
}

fn oauth() -> Value {
    let words = json!({"type": ["array", "string"], "items": {"type": "string"}});
    json!({"type": ["object", "boolean"], "properties": {
        "clientId": text("A client that was registered beforehand."),
        "clientSecret": text("Its secret."),
        "clientMetadataUrl": text("The address of a client ID metadata document."),
        "issuer": text("The only authorization server to log in at."),
        "scopes": words,
        "scope": words,
        "grant": {"enum": ["authorization_code", "client_credentials", "jwt_bearer"]},
        "callbackPort": {"type": "integer", "description": "The port of the redirect to 127.0.0.1."},
        "redirectUri": text("The redirect address that is registered for the client."),
        "resource": {"type": ["string", "boolean"], "description": "The resource parameter, or false for none."},
        "authorizationParams": {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
        "authServerMetadataUrl": text("The issuer's metadata. The name that it gives itself is then accepted."),
        "authorizationUrl": text("Where a user logs in, for an issuer without metadata."),
        "tokenUrl": text("Its token endpoint."),
        "account": text("A name that gives this entry a login of its own."),
        "privateKey": text("The client's key in PEM form, for client_credentials."),
        "assertion": text("The JWT for jwt_bearer, such as $file:PATH."),
        "identityProvider": {"type": "object", "required": ["issuer", "tokenUrl", "clientId"], "properties": {
            "issuer": text("The identity provider that exchanges the assertion, which is then an ID token."),
            "tokenUrl": text("Its token endpoint."),
            "clientId": text("The client at the identity provider."),
            "clientSecret": text("Its secret."),
        }},
    }})
}

/// The same for an entry that may have a URL.
fn remote_options() -> Value {
    let mut options = server_options();
    options["properties"]["caFile"] =
        text("A PEM file of certificates to trust: its authority's, or its own.");
    options["properties"]["clientCert"] = text("A PEM file with the certificate chain to show to it.");
    options["properties"]["clientKey"] =
        text("A PEM file with that certificate's key; by default clientCert.");
    options
}

pub fn config() -> Value {
    let strings =
        json!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}});
    let transport = json!({"type": "string", "examples": ["stdio", "http", "sse"]});
    let mut server = json!({
        "type": "object",
        "properties": {
            "command": text("The program to start, looked up on the caller's PATH."),
            "args": {"type": "array", "items": {"type": ["string", "number", "boolean"]}},
            "env": strings,
            "cwd": text("The directory to start it in."),
            "url": text("The address of a server, over streamable HTTP or HTTP+SSE."),
            "httpUrl": text("Another name for url."),
            "serverUrl": text("Another name for url."),
            "wasm": text("A WebAssembly component, or a WASI command that speaks MCP."),
            "wit": text("The WIT file or folder whose comments describe that component."),
            "memoryLimit": {"type": "integer", "minimum": 1, "description": "The most memory that it may take, in MiB."},
            "headers": strings,
            "oauth": oauth(),
            "type": transport,
            "transport": transport,
            "description": text("What the server is for. It is listed and searched."),
            "enabled": {"type": "boolean", "description": "The opposite of disabled."},
            "mcpx": remote_options(),
        },
    });
    for (key, declared) in &SYNONYMS {
        server["properties"][key] = setting(declared);
    }
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mcpx config",
        "type": "object",
        "allowComments": true,
        "allowTrailingCommas": true,
        "properties": {
            "imports": {"type": "array", "items": {"enum": Client::all()}, "description": "Other clients whose servers to follow."},
            "policy": {"type": "array", "items": rule(), "description": "Rules that deny calls, or ask for approval."},
            "lockFile": text("The lock file of these servers, in place of the one beside this file."),
            "mcpServers": {"type": "object", "additionalProperties": server},
            "adapters": {"type": "object", "additionalProperties": adapter(&strings)},
            "apis": {"type": "object", "additionalProperties": api(&strings)},
            "plugins": {"type": "object", "additionalProperties": plugin()},
        },
    });
    for declared in settings::ALL {
        match declared.section() {
            "" => schema["properties"][declared.key] = setting(declared),
            name => schema["properties"][name] = section(name),
        }
    }
    schema
}

fn adapter(strings: &Value) -> Value {
    let words = json!({"type": "array", "items": {"type": "string"}});
    let switch = json!({"type": "boolean"});
    let object = |required: &str, properties: Value| json!({"type": "object", "required": [required], "properties": properties, "additionalProperties": false});
    let param = object(
        "name",
        json!({
            "name": text("Its name among the tool's arguments."),
            "type": {"enum": Type::WORDS},
            "description": text("What it does."),
            "required": switch,
            "flag": text("Its option; with = at the end, the value is joined to it. With none, or --, it is positional."),
            "repeat": switch,
            "count": {"type": "integer", "minimum": 2, "maximum": 16, "description": "How many values follow the flag."},
            "default": {},
            "enum": {"type": "array"},
        }),
    );
    let tool = object(
        "name",
        json!({
            "name": text("What it is called by."),
            "description": text("What it does."),
            "args": words,
            "params": {"type": "array", "items": param},
            "stdin": {"type": ["boolean", "string"], "description": "The parameter that the program reads; true names it stdin."},
            "json": switch,
        }),
    );
    object(
        "command",
        json!({
            "command": text("The program, looked up on the caller's PATH."),
            "args": words,
            "env": strings,
            "version": text("The program's version when this was written."),
            "description": text("What it is for."),
            "bare": switch,
            "tools": {"type": "array", "items": tool},
            "mcpx": server_options(),
        }),
    )
}

fn api(strings: &Value) -> Value {
    let list =
        |about: &str| json!({"type": ["array", "string"], "items": {"type": "string"}, "description": about});
    let properties = json!({
        "spec": text("Its OpenAPI or Swagger description: a file or a URL."),
        "baseUrl": text("Where requests go, in place of the spec's server. Credentials go nowhere else."),
        "variables": strings,
        "methods": list("The HTTP methods to offer, or * for all; by default GET."),
        "include": list("Only the operations whose id, tag, path, or method and path, matches one of these globs."),
        "exclude": list("Not those that match one of these."),
        "keepSlashes": list("The path parameters whose slashes are sent unchanged, or * for all."),
        "headers": strings,
        "auth": {"anyOf": [text("A token, a key or USER:PASSWORD, for whichever scheme is asked for."), strings]},
        "oauth": oauth(),
        "description": text("What it is for; by default the spec's title."),
        "mcpx": remote_options(),
    });
    json!({"type": "object", "required": ["spec"], "properties": properties, "additionalProperties": false})
}

fn rule() -> Value {
    let one_or_more = |schema: Value| json!({"anyOf": [schema, {"type": "array", "items": schema}]});
    let selector = json!({"type": "object", "additionalProperties": false, "properties": {
        "tools": one_or_more(text("NS.TOOL, or TOOL of any server, as a name or a glob.")),
        "resources": one_or_more(text("NS.URI, or URI of any server, as a name or a glob.")),
        "when": {"enum": ["destructive", "not-read-only", "read-only"], "description": "A tool's own hint."},
        "args": {"type": "object", "additionalProperties": one_or_more(json!({"type": ["string", "number", "boolean"]}))},
    }});
    let mut rule = selector.clone();
    rule["required"] = json!(["action"]);
    rule["properties"]["action"] = json!({"enum": ["deny", "ask"]});
    rule["properties"]["except"] = one_or_more(selector);
    rule
}

fn sandbox() -> Value {
    let list = |about: &str| json!({"type": "array", "items": {"type": "string"}, "description": about});
    let network = list("Whether it has the network, or the only hosts that it may reach.");
    json!({"type": ["boolean", "object"], "additionalProperties": false, "properties": {
        "read": list("The files and folders that it may read."),
        "write": list("The files and folders that it may read and change."),
        "network": {"anyOf": [{"type": "boolean"}, network]},
    }})
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn section(name: &str) -> Value {
    let properties: Map<_, _> =
        settings::section(name).map(|declared| (declared.name().into(), setting(declared))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn setting(declared: &Declaration) -> Value {
    let mut schema = match declared.shape {
        Shape::Span => json!({"anyOf": [{"type": "string", "pattern": "^[0-9]"}, {"const": 0}]}),
        Shape::Count => json!({"type": "integer", "minimum": 0}),
        Shape::Switch => json!({"type": "boolean"}),
        Shape::Pairs => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        Shape::Sandbox => sandbox(),
        Shape::Text => json!({"type": "string"}),
        Shape::Choice(words) => json!({"enum": words}),
        Shape::Patterns | Shape::Argv => json!({"type": ["array", "string"], "items": {"type": "string"}}),
    };
    schema["description"] = declared.about.into();
    if let Some(default) = declared.default_value() {
        schema["default"] = json!(default);
    }
    schema
}
