//! Checks that every message found in a line is valid JSON, and that `IdScanner` gives the same
//! answer whether it gets the line whole or in chunks.

use serde_json::value::RawValue;

use super::framing::{IdScanner, split};
use crate::api::ToolResult;
use crate::api::repair_json;

#[test]
fn lines() {
    crate::fuzz::run("reply", |text| {
        let line = repair_json(text.into());
        let mut scanner = IdScanner::default();
        let piecewise = line.as_bytes().chunks(3).fold(None, |_, piece| scanner.feed(piece));
        assert_eq!(piecewise, IdScanner::default().feed(line.as_bytes()));
        let (frames, _) = split(&line);
        for frame in &frames {
            serde_json::from_str::<&RawValue>(frame.text).unwrap();
            let result = ToolResult::new(frame.result.unwrap_or(RawValue::NULL));
            if result.failure().is_none() {
                serde_json::from_str::<&RawValue>(&result.unwrapped().json()).unwrap();
            }
        }
        frames.first().map(drop)
    });
}
