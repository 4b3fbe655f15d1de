use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

#[test]
fn artifacts_can_be_listed_got_and_removed() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&[
        "call",
        "fix.reply",
        r#"{"content": [{"type": "image", "data": "AAEC", "mimeType": "image/png"}]}"#,
    ])
    .ok();
    let id = s.run(&["exec", "return (await artifact('report', { a: 1 })).id"]).ok();
    let listed = s.run(&["artifact", "list", "--json"]).json();
    assert_eq!(column(&listed, "mimeType"), json!(["application/json", "image/png"]));
    assert_eq!(
        [id.trim(), "report.json"].map(|which| s.run(&["artifact", "get", which]).ok()),
        ["{\"a\":1}"; 2]
    );
    s.run(&["artifact", "get", listed[1]["id"].as_str().unwrap(), "-o", "out.png"]).ok();
    assert_eq!(s.read("project/out.png"), "\0\x01\x02");
    assert_has(&s.run(&["artifact", "rm", id.trim(), "nope"]).fails(1), "no artifact nope");
    assert_eq!(s.run(&["artifact", "rm", id.trim()]).ok(), "removed report.json\n");
    assert_eq!(column(&s.run(&["artifact", "rm", "--all", "--json"]).json(), "bytes"), json!([3]));
    assert_eq!(s.run(&["artifact", "--json"]).json(), json!([]));
}

#[test]
fn data_that_only_looks_like_a_file_is_printed_as_it_is() {
    let value = json!([{"blob": "abcd"}, {"type": "image", "data": "not base64!"}, {"data": "AAEC"}]);
    assert_eq!(Sandbox::new().run(&["exec", &format!("return {value}")]).json(), value);
}
