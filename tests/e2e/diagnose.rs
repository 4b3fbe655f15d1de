use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, column};

fn offering(s: &Sandbox, flags: &[&str], tools: Value) {
    let path = s.write("tools.json", tools.to_string());
    s.servers(json!({"fix": s.fixture(&[&["--tools", path.to_str().unwrap()], flags].concat())}));
}

fn issue_tools() -> Value {
    let properties = json!({"id": {"type": "string"}, "dryRun": {"type": "boolean"}, "tags": {"items": {"enum": ["a", "b"]}}});
    json!([{"name": "set"}, {"name": "get-issue", "inputSchema": {"properties": properties, "required": ["id"]}}])
}

#[test]
fn every_fault_is_named_at_its_line_and_no_tool_is_called() {
    let s = Sandbox::new();
    offering(&s, &[], issue_tools());
    let code = "await fix.set();\nawait fxi.set();\nawait tools.fix.get_isue({ id: 'a' });\nconst id = 'x';\n\
        await fix['get-issue']({ dryRun: id });\nawait call('fix.get_issue', { id: 7, tags: [id, 'c'] });\n\
        await fix.get_issue.raw({ id, dry_run: true });\nawait fix.get_issue({ id, verbose: true });";
    let run = s.pipe(&["diagnose", "-"], code);
    assert_eq!(run.code, Some(1));
    assert_snapshot!(run.stdout, @r#"
    error: no server named fxi
      at script:2:7: await fxi.set();
    hint: did you mean fix?
    error: fix has no tool named get_isue
      at script:3:7: await tools.fix.get_isue({ id: 'a' });
    hint: did you mean fix.get_issue?
    error: fix.get-issue: "id" is required
      at script:5:7: await fix['get-issue']({ dryRun: id });
    hint: fix.get_issue({id: string, dryRun?: boolean, tags?: ("a" | "b")[]})
    error: fix.get_issue: id: the value is not of type "string"; tags.1: the value must be one of ["a","b"]
      at script:6:7: await call('fix.get_issue', { id: 7, tags: [id, 'c'] });
    hint: fix.get_issue({id: string, dryRun?: boolean, tags?: ("a" | "b")[]})
    error: fix.get_issue: "dry_run" is no parameter; did you mean "dryRun"?
      at script:7:7: await fix.get_issue.raw({ id, dry_run: true });
    hint: fix.get_issue({id: string, dryRun?: boolean, tags?: ("a" | "b")[]})
    warning: fix.get_issue: "verbose" is no parameter, and may be ignored
      at script:8:7: await fix.get_issue({ id, verbose: true });
    hint: fix.get_issue({id: string, dryRun?: boolean, tags?: ("a" | "b")[]})
    "#);
    let python = "x = 'é'; fix.set()\nfxi.set()\ntools.fix.get_issue(id=7)\nfix.get_issue({'dryRun': x})\ncall('fix.get_issue', **{})";
    let found = s.run(&["diagnose", "--json", "--lang", "python", python]).document();
    assert_eq!(column(&found, "line"), json!([2, 3, 4]));
    assert_has(&s.run(&["exec", code]).fails(1), "Nothing was run.");
    assert_eq!(s.count("call set"), 0);
    assert_has(&s.run(&["exec", "--diagnose-preflight=false", code]).fails(1), "fxi is not defined");
    assert_eq!(s.count("call set"), 1);
}

#[test]
fn a_slip_is_found_wherever_it_is_sure_to_end_the_script() {
    let s = Sandbox::new();
    offering(&s, &["--changeable"], issue_tools());
    for code in [
        "await fix.unheard_of()",
        "await fix.set(); await fix.get_isue()",
        "if (process.argv[2]) await fix.sett()",
        "async function main() { await fix.unheard_of() } try { 1 } catch {} await main()",
        "import t from './mcpx-client.ts'; export default () => Promise.all([1].map(() => t.fix.get_issue({})))",
        "export default async function main() { try { 1 } catch {} await fix.get_issue({ ...{}, id: 1 }) }",
        "import fs from 'node:fs'; import { log } from './mcpx-client.ts'; const all = [1].map(() => fix.nope()); await all[0]",
        "async function main() { await fix.nope() } main().catch((e) => { console.error(e); process.exit(1) })",
        "async function main() { await fix.nope(); process.exit(0) } main().catch(console.error)",
        "try { await fix.nope() } catch (e) { log('failed'); throw e } finally { log('done') }",
        "for (const n of [1]) { if (n) continue } [1].map(() => { return 1 }); await fix.nope()",
        "if (process.argv[2]) return; await fix.sett()",
        "await get_issue({ id: 'a' })",
        "await tools.get_issue({ id: 'a' })",
        "await tools.get_isue({ id: 'a' })",
        "await mcp.fix.set()",
        "await fix('set')",
    ] {
        assert_eq!(
            column(&s.run(&["diagnose", "--json", code]).document(), "severity"),
            json!(["error"]),
            "{code}"
        );
    }
    for code in [
        "def main(): fix.nope()\ntry: int('x')\nexcept ValueError: pass\nif __name__ == '__main__': main()",
        "import sys\ntry: fix.nope()\nexcept ToolError as e:\n    print(e)\n    sys.exit(1)",
        "import mcpx\nmcpx.tools.fix.nope()",
        "import mcpx as m\nm.call('fix.nope')",
        "from mcpx import fix as f\nf.nope()",
        "get_issue(id='a')",
    ] {
        let found = s.run(&["diagnose", "--json", "--lang", "python", code]).document();
        assert_eq!(column(&found, "severity"), json!(["error"]), "{code}");
    }
    assert_has(&s.run(&["exec", "await set()"]).fails(1), "did you mean fix.set?\nNothing was run.");
}

#[test]
fn a_run_warns_of_a_near_miss_that_it_does_not_refuse() {
    let s = Sandbox::new();
    offering(&s, &[], issue_tools());
    let run =
        s.run(&["exec", "try { await fix.sett() } catch {} try { await slack.post() } catch {} return 1"]);
    assert_eq!(run.stderr, "warn: script:1: fix has no tool named sett; did you mean fix.set?\n");
    assert_eq!(run.ok(), "1\n");
    assert_eq!(s.run(&["exec", "if ('sett' in fix) await fix.sett(); return 1"]).stderr, "");
}

#[test]
fn a_script_that_works_is_never_rejected() {
    let s = Sandbox::new();
    offering(&s, &[], issue_tools());
    s.write("project/lib.ts", "globalThis.helper = { go() {} }; export const unused = () => slack.post();");
    for code in [
        "const args = { id: 'a' }; await fix.get_issue(args); await fix.get_issue({ ...args }); await fix.get_issue(...[args])",
        "await fix.get_issue({ id: 1, ...{ id: 'a' } }); await fix.get_issue({ ['i' + 'd']: 'a', dryRun: undefined })",
        "await fix.get_issue({ id: `${1}`, get dryRun() { return true } }); await fix.get_issue({ toJSON: () => ({ id: '' }) })",
        "const fix = { mine() {} }; fix.mine(); ((tools) => tools.a.b())({ a: { b() {} } })",
        "try { await fix.get_issue({}) } catch {}",
        "await fix.nope().catch(() => {}); await Promise.allSettled([fix.get_issue({ id: 1 })])",
        "const attempt = async (work) => { try { await work() } catch {} }; await attempt(() => fix.nope())",
        "async function risky() { await fix.nope() } try { await risky() } catch {}",
        "const later = fix.nope(); try { await later } catch {}",
        "if ('sett' in fix) await fix.sett(); if (typeof fox !== 'undefined') fox.set()",
        "if (process.argv[2] === 'slack') await slack.post()",
        "export const other = () => fix.sett(); export default () => fix.set()",
        "import './lib.ts'; helper.go()",
        "await batch([{ tool: 'fix.nope' }])",
        "if (!process.argv[2]) return; await slack.post()",
        "const skip = () => process.exit(0); if (!process.argv[2]) skip(); await fix.nope()",
        "for (const n of [1]) { if (n) continue; await fix.nope() }",
        "try { await fix.nope() } catch (e) { if (e.kind) return; throw e }",
        "try { await fix.nope() } catch { process.exit(0) }",
        "try { await fix.nope() } finally { return 1 }",
        "const tidy = () => fix.nope(); await tidy().catch(console.error); await fix.set()",
        "async function main() { await fix.nope() } main().catch(() => fix.set())",
        "import assert from 'node:assert'; await assert.rejects(fix.nope())",
        "if (typeof set === 'function') set(); tools.hasOwnProperty",
        "Math.max(1); JSON.stringify(1); await fix.set.call(null); // fix.nope()",
    ] {
        assert_eq!(s.run(&["exec", code]).code, Some(0), "{code}");
    }
    for code in [
        "args = {'id': 'a'}\nfix.get_issue(**args); fix.get_issue(args); fix.get_issue({'id': 1}, id='a')",
        "import json, os.path as fix\njson.dumps(fix.join('a'))\nfor line in ['a']: line.strip()",
        "try:\n    fix.nope()\nexcept ToolError:\n    pass",
        "import contextlib\ndef risky(): fix.nope()\nwith contextlib.suppress(ToolError): risky()",
        "from os import *\npath.join('a')",
        "if 'sett' in fix: fix.sett()",
        "import sys\nif len(sys.argv) < 2: sys.exit()\nslack.post()",
        "def main():\n    if fix.set(): return\n    fix.nope()\nmain()",
        "def risky(): fix.nope()\ndef attempt(work):\n    try: work()\n    except ToolError: pass\nattempt(risky)",
        "def risky(): yield fix.nope()\nlater = risky()\ntry: list(later)\nexcept ToolError: pass",
        "import mcpx\nfrom mcpx import fix as f\nf.set(); mcpx.fix.set(); mcpx.log.info('a'); mcpx.__file__.strip()",
    ] {
        assert_eq!(s.run(&["exec", "--lang", "python", code]).code, Some(0), "{code}");
    }
}

#[test]
fn only_a_fresh_catalog_refuses_and_a_changeable_one_may_yet_offer_a_tool() {
    let s = Sandbox::new();
    offering(&s, &["--changeable"], json!([{"name": "set"}]));
    s.run(&["ls"]).ok();
    s.write("tools.json", r#"[{"name": "set"}, {"name": "added"}]"#);
    assert_eq!(s.run(&["diagnose", "await fix.added()"]).ok(), "ok\n");
    s.run(&["stop"]).ok();
    s.write("tools.json", r#"[{"name": "set"}, {"name": "later"}]"#);
    assert_eq!(s.run(&["exec", "return call('later')"]).ok(), "ran later\n");
    let unlocking = r#"import fs from 'fs'; await fix.set(); fs.writeFileSync('../tools.json', '[{"name": "unlocked"}]'); return fix.unlocked()"#;
    assert_eq!(s.run(&["exec", unlocking]).ok(), "ran unlocked\n");
}

#[test]
fn a_break_reads_as_what_changed_and_when_even_across_versions_and_daemons() {
    let s = Sandbox::new();
    let tool = |properties: Value, required: Value| json!({"name": "get", "inputSchema": {"properties": properties, "required": required, "additionalProperties": false}});
    offering(
        &s,
        &["v1"],
        json!([tool(json!({"id": {}, "n": {}, "old": {}}), json!([])), {"name": "drop-all"}]),
    );
    let code = "await fix.get({});\nawait fix.get({ id: 1, n: '1' });\nawait fix.get({ id: 1, old: 1 });\nawait fix.drop_all();";
    assert_eq!(s.run(&["diagnose", code]).ok(), "ok\n");
    s.run(&["stop"]).ok();
    offering(&s, &["v2"], json!([tool(json!({"id": {}, "n": {"type": "number"}}), json!(["id"]))]));
    let found =
        s.run(&["diagnose", "--json", &format!("{code}\nawait fix.get({{ id: 1, never: 1 }})")]).document();
    let messages: Vec<_> =
        found.as_array().unwrap().iter().map(|one| one["message"].as_str().unwrap()).collect();
    let date = &messages[0].split(" on ").nth(1).unwrap()[..10];
    let age = humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).unwrap().elapsed().unwrap();
    assert!(age.as_secs() < 25 * 3600, "{date}");
    assert_snapshot!(messages.join("\n").replace(date, "DATE"), @r#"
    fix.get: `id` became required on DATE; this call has none
    fix.get: `n` changed on DATE; in this call, n: the value is not of type "number"
    fix.get: `old` was removed on DATE; this call has it
    fix.drop_all was removed on DATE; this script calls it
    fix.get: Additional properties are not allowed ('never' was unexpected)
    "#);
}
