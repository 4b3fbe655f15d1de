//! Runs deno or tsc to check a script against the types of the caller's tools.
//!
//! The checker reads a copy of each file, next to a generated client file. A copy keeps the original's line
//! breaks.

use std::process::Stdio;

use serde_json::{Value, json};

use super::diagnosis::{Diagnostic, verdict};
use super::outside::{StagingDir, javascript};
use super::program::{Module, Program};
use super::source::{Place, Position};
use crate::config::Env;
use crate::config::choices::Severity;
use crate::config::scripts::CLIENT;
use crate::error::{Error, Kind, Result};
use crate::process::{ProcessSpec, find_runnable};

/// Declarations for tsc to use when `@types/node` is not installed.
const FALLBACK_NODE_TYPES: &str = "declare module \"node:*\";\ndeclare module \"fs\";\ndeclare module \"fs/promises\";\n\
    declare var process: any, Buffer: any, require: any, Deno: any, Bun: any, __dirname: string, __filename: string;\n\
    interface ImportMeta { dirname: string; filename: string; main: boolean }\n";

pub fn check(program: &Program, client: &str, env: &Env) -> Result<()> {
    let staging_dir = StagingDir::new()?;
    let home = &program.modules[0].source.dir;
    let (dir, has_packages) = staging_dir.link_packages(home)?;
    let mut files = vec![staging_dir.write(dir.join(format!("{CLIENT}.ts")), client)?];
    for (at, module) in program.modules.iter().enumerate() {
        files.push(staging_dir.write(dir.join(format!("mcpx-{at}.ts")), copy(module))?);
    }
    // Be lenient about missing types: scripts are short, and tools' results often have no type.
    let mut options = json!({"strict": true, "noImplicitAny": false, "useUnknownInCatchVariables": false});
    let installed = |path: &str| {
        home.ancestors().map(|dir| dir.join("node_modules").join(path)).find(|path| path.exists())
    };
    let find = |name| find_runnable(name, env.get("PATH"), home).ok();
    let checker = if let Some(deno) = find("deno") {
        let config = staging_dir
            .write(dir.join("deno.json"), json!({"compilerOptions": options, "lock": false}).to_string())?;
        ProcessSpec::inheriting_env(deno)
            .args(["check", "--quiet", javascript::node_modules_flag(program, has_packages), "--config"])
            .arg(config)
            .args(&files)
    } else if let Some(tsc) = installed(".bin/tsc").or_else(|| find("tsc")) {
        let types = if installed("@types/node").is_some() { vec!["node"] } else { Vec::new() };
        if types.is_empty() {
            files.push(staging_dir.write(dir.join("node.d.ts"), FALLBACK_NODE_TYPES)?);
        }
        let more = json!({
            "noEmit": true, "target": "esnext", "module": "preserve", "moduleDetection": "force",
            "allowImportingTsExtensions": true, "skipLibCheck": true, "types": types,
        });
        if let (Value::Object(options), Value::Object(more)) = (&mut options, more) {
            options.extend(more);
        }
        let config = staging_dir.write(
            dir.join("tsconfig.json"),
            json!({"compilerOptions": options, "files": files}).to_string(),
        )?;
        ProcessSpec::inheriting_env(tsc).args(["--pretty", "false", "--project"]).arg(config)
    } else {
        return Err(Error::new(
            Kind::MissingProgram,
            "--typecheck needs deno or tsc, and neither is on the PATH",
        )
        .hint("install deno, or `npm install --global typescript`"));
    };
    let output = checker
        .dir(&dir)
        .env("NO_COLOR", "1")
        .env("DENO_NO_UPDATE_CHECK", "1")
        .to_command()
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|cause| Error::failed(format!("cannot run the type checker: {cause}")))?;
    if output.status.success() {
        return Ok(());
    }
    let checker_output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    verdict(&diagnostics(program, &checker_output), Severity::Error)?;
    Err(Error::new(Kind::Script, format!("the type check failed: {}", checker_output.trim())))
}

/// Rewrites a file as a module that imports the other copies. The copy has one extra line at the start.
fn copy(Module { source, compiled }: &Module) -> String {
    if source.name.ends_with(".json") {
        return format!("\nexport default {};", source.text);
    }
    if source.name.ends_with(".cjs") {
        return "\nexport default {} as any;".into();
    }
    let relinked = |start: usize, end: usize| {
        let mut text = source.text[start..end].to_owned();
        for link in compiled.links.iter().rev().filter(|link| (start..end).contains(&link.span.start)) {
            let Some(target) = &link.target else { continue };
            let rest = &source.text[link.span.end..end];
            let attributes =
                rest.trim_start().strip_prefix("with").and_then(|_| rest.find('}')).map_or(0, |at| at + 1);
            text.replace_range(
                link.span.start - start..link.span.end + attributes - start,
                &format!("\"./{}\"", target.replace(".js", ".ts")),
            );
        }
        text
    };
    let mut body = String::new();
    let mut tail = String::new();
    let mut copied_up_to = 0;
    for statement in compiled.hoisted.iter().flatten() {
        let blank = source.text[statement.clone()].replace(|c: char| c != '\n', " ");
        body += &(relinked(copied_up_to, statement.start) + &blank);
        tail += &(relinked(statement.start, statement.end) + "\n");
        copied_up_to = statement.end;
    }
    body += &relinked(copied_up_to, source.text.len());
    let body = if body.starts_with("#!") { body.replacen("#!", "//", 1) } else { body };
    match compiled.hoisted {
        Some(_) => format!("export async function __body() {{\n{body}\n}}\n{tail}"),
        None => format!("\n{body}"),
    }
}

/// Parses the checker's output.
///
/// tsc writes `FILE(LINE,COLUMN): error TSn: MESSAGE`. Deno writes `TSn [ERROR]: MESSAGE`, and on a later
/// line `at FILE:LINE:COLUMN`.
fn diagnostics(program: &Program, checker_output: &str) -> Vec<Diagnostic> {
    let place = |text: &str| {
        let (index, rest) = text.rsplit_once("mcpx-")?.1.split_once(".ts")?;
        let (line, column) = rest.trim_matches(['(', ')', ':']).split_once([',', ':'])?;
        let position: Position = (line.parse::<usize>().ok()?.saturating_sub(1), column.parse().ok()?);
        let source = &program.modules.get(index.parse::<usize>().ok()?)?.source;
        // A position past the end is in an import that `copy` moved there.
        Some(Place {
            source,
            position: if position.0 > source.text.lines().count() { (1, 1) } else { position },
        })
    };
    let mut found = Vec::new();
    let mut deno_message = None;
    for line in checker_output.lines() {
        if let Some((_, message)) = line.split_once(" [ERROR]: ") {
            deno_message = Some(message);
        }
        let from_tsc =
            line.split_once(": error TS").and_then(|(at, rest)| Some((place(at)?, rest.split_once(": ")?.1)));
        let from_deno = || Some((place(line.trim().strip_prefix("at ")?)?, deno_message.take()?));
        if let Some((place, message)) = from_tsc.or_else(from_deno) {
            let message = program.restore_file_names(message.to_owned());
            found.push(Diagnostic::new(place, Severity::Error, message, None));
        }
    }
    found
}
