//! Tests a property of a parser on the seeds in `tests/seeds/`, and on variations of them. Each folder's `fuzz.rs` has
//! its own properties.
//!
//! proptest makes the variations, and shrinks one that fails. Its random seed is fixed, so every run is the same.
//! `tests/fuzz` asks for more variations, and then lets libFuzzer search for inputs that reach new code.

use std::cell::Cell;
use std::fs;
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;

const DEFAULT_INPUTS: u32 = 300;
const MAX_INPUT_BYTES: usize = 8 << 10;
const MAX_MEMORY_BYTES: u64 = 2 << 30;
/// Pieces of text that parsers often handle badly, separated by `|`.
const UNUSUAL_TEXTS: &str = "é|İ|天|😀|\u{a0}|\u{2028}|\u{feff}|\0|\u{1b}|\u{8}|\r|\n|\n  |\t| |\\|\\u|\\ud800|'|\"|`|(|)|[|]|{|}|<|>|$|${|#|%|~|/|*/|..|-|--|=|:|,|;|*|?|@|0|-1|18446744073709551615|1e999";
const UNUSUAL_VALUES: &str = r##"[null, true, false, 0, -1, 1.5, 1e999, 18446744073709551616, "", "#", [], {}, [[]], [null], {"": {}}, {"$ref": "#"}]"##;

/// Runs `property` on the seeds in `tests/seeds/NAME.txt`, which `%%` lines separate, and on variations of them.
///
/// The property panics when it finds a fault. It returns `None` when the parser refuses the input.
pub fn run(name: &str, property: impl Fn(&str) -> Option<()>) {
    let file = fs::read_to_string(format!("{}/tests/seeds/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let seeds: Vec<_> = file.trim_end().split("\n%%\n").map(str::to_owned).collect();
    let cases = std::env::var("FUZZ_INPUTS").map_or(DEFAULT_INPUTS, |count| count.parse().unwrap());
    // macOS may refuse this limit.
    let _ = setrlimit(
        Resource::Data,
        Rlimit { current: Some(MAX_MEMORY_BYTES), maximum: Some(MAX_MEMORY_BYTES) },
    );
    // This file is left behind if an input hangs, or uses up the stack or the memory.
    let last_input = tempfile::NamedTempFile::with_prefix(format!("mcpx-fuzz-{name}-")).unwrap();
    let accepted = Cell::new(0);
    let check = |input: &str| {
        fs::write(&last_input, input).unwrap();
        if property(input).is_some() {
            accepted.set(accepted.get() + 1);
        }
    };

    for seed in &seeds {
        check(seed);
    }
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift));
    let outcome = runner.run(&variations(&seeds), |input| {
        check(&input);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{name}: {failure}");
    }
    println!("{name}: {cases} inputs, {} accepted", accepted.get());
    let minimum = seeds.len() + cases as usize / 50;
    assert!(accepted.get() > minimum, "{name} refuses nearly every input, so its property tests very little");

    #[cfg(fuzzing)]
    guided::run(&seeds, cases, &check);
}

/// One change to a seed. In JSON it usually replaces a value, because broken JSON would test only the JSON parser.
#[derive(Debug)]
struct Edit {
    /// Which token is the first that `text` replaces.
    token: Index,
    /// How many tokens `text` replaces.
    length: usize,
    text: String,
    /// Which value is changed in JSON.
    pointer: Index,
    /// What replaces that value, or is merged into it if both are objects. With `None`, `text` changes the value.
    value: Option<Value>,
    /// If this is false, JSON is edited like any other text.
    keeps_json: bool,
}

/// A seed with a few edits. The new parts are unusual ones, or come from the seeds.
fn variations(seeds: &[String]) -> impl Strategy<Value = String> + use<> {
    let all_seeds = seeds.join("\n");
    let excerpt = (any::<Index>(), 1..8_usize)
        .prop_map(move |(place, length)| all_seeds[token_range(&all_seeds, place, length)].to_owned());
    let unusual_text = select(Vec::from_iter(UNUSUAL_TEXTS.split('|'))).prop_map(str::to_owned);
    let repeats = prop_oneof![12 => Just(1), 2 => Just(0), 1 => select(&[2, 3, 40, 600][..])];
    let text = (prop_oneof![unusual_text, excerpt], repeats).prop_map(|(text, count)| text.repeat(count));

    let unusual_values: Vec<Value> = serde_json::from_str(UNUSUAL_VALUES).unwrap();
    let mut known_values = vec![Value::Null];
    for document in seeds.iter().filter_map(|seed| parse_json(seed)) {
        known_values
            .extend(pointers(&document).iter().filter_map(|pointer| document.pointer(pointer)).cloned());
    }
    let value = proptest::option::of(prop_oneof![select(unusual_values), select(known_values)]);

    let length = prop_oneof![12 => 0..3_usize, 3 => 3..64_usize, 1 => Just(MAX_INPUT_BYTES)];
    let keeps_json = proptest::bool::weighted(0.9);
    let edit = (any::<Index>(), length, text, any::<Index>(), value, keeps_json)
        .prop_map(|(token, length, text, pointer, value, keeps_json)| Edit {
            token,
            length,
            text,
            pointer,
            value,
            keeps_json,
        })
        .boxed();
    // Half of the inputs have one edit, because a strict parser refuses most inputs that have several.
    let edits = prop_oneof![vec(edit.clone(), 1), vec(edit, 2..5)];
    (select(seeds.to_vec()), edits).prop_map(|(seed, edits)| {
        let mut input = edits.iter().fold(seed, |input, edit| edit.apply(input));
        input.truncate(input.floor_char_boundary(MAX_INPUT_BYTES));
        input
    })
}

impl Edit {
    fn apply(&self, mut input: String) -> String {
        let Some(mut document) = parse_json(&input).filter(|_| self.keeps_json) else {
            self.replace_tokens(&mut input);
            return input;
        };
        let pointers = pointers(&document);
        let target = document.pointer_mut(self.pointer.get::<String>(&pointers)).unwrap();
        match (target, self.value.clone()) {
            (Value::Object(members), Some(Value::Object(more))) => members.extend(more),
            (target, Some(value)) => *target = value,
            (Value::String(text), None) => self.replace_tokens(text),
            // The last member gets the text as its name.
            (Value::Object(members), None) => {
                let last = members.keys().next_back().cloned().unwrap_or_default();
                let member = members.shift_remove(&last).unwrap_or_default();
                members.insert(self.text.clone(), member);
            }
            (Value::Array(items), None) => items.extend_from_within(..),
            (target, None) => *target = self.text.clone().into(),
        }
        document.to_string()
    }

    fn replace_tokens(&self, text: &mut String) {
        text.replace_range(token_range(text, self.token, self.length), &self.text);
    }
}

/// The bytes of up to `length` tokens. A token is a run of ASCII letters and digits, or any other character.
fn token_range(text: &str, place: Index, length: usize) -> Range<usize> {
    let mut boundaries = vec![0];
    for (offset, mark) in text.match_indices(|c: char| !c.is_ascii_alphanumeric()) {
        boundaries.extend([offset, offset + mark.len()]);
    }
    boundaries.push(text.len());
    boundaries.dedup();
    let first = place.index(boundaries.len());
    boundaries[first]..boundaries.get(first + length).copied().unwrap_or(text.len())
}

/// The text as a JSON object or array, if it is one.
fn parse_json(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

/// The JSON pointer of each value in a document, the document itself included.
fn pointers(document: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match document {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    let mut all = vec![String::new()];
    for (step, child) in children {
        all.extend(pointers(child).iter().map(|rest| format!("/{step}{rest}")));
    }
    all
}

/// Runs libFuzzer inside a test. Only `tests/fuzz` compiles this module, together with the coverage that guides it.
#[cfg(fuzzing)]
mod guided {
    use std::cell::Cell;
    use std::ffi::{CString, c_char, c_int};

    type Check<'a> = &'a dyn Fn(&str);

    thread_local! {
        static CHECK: Cell<Option<Check<'static>>> = const { Cell::new(None) };
    }

    libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
        CHECK.get().unwrap()(&String::from_utf8_lossy(bytes));
    });

    unsafe extern "C" {
        fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
        fn LLVMFuzzerRunDriver(
            argc: &mut c_int,
            argv: &mut *mut *mut c_char,
            test: unsafe extern "C" fn(*const u8, usize) -> c_int,
        ) -> c_int;
    }

    /// Ends the process, so each test needs a process of its own.
    pub fn run(seeds: &[String], runs: u32, check: Check) -> ! {
        let corpus = tempfile::TempDir::with_prefix("corpus-").unwrap();
        for (index, seed) in seeds.iter().enumerate() {
            std::fs::write(corpus.path().join(index.to_string()), seed).unwrap();
        }
        let arguments = [
            "libfuzzer".to_owned(),
            format!("-runs={runs}"),
            format!("-max_len={}", super::MAX_INPUT_BYTES),
            format!("-artifact_prefix={}/", std::env::temp_dir().display()),
            corpus.path().display().to_string(),
        ];
        let mut argv = arguments.map(|argument| CString::new(argument).unwrap().into_raw());
        // SAFETY: this function never returns, so `check` stays valid for as long as the process lives.
        CHECK.set(Some(unsafe { std::mem::transmute::<Check, Check<'static>>(check) }));
        // SAFETY: `argv` holds `argc` C strings, which are never freed.
        let code = unsafe {
            LLVMFuzzerRunDriver(&mut (argv.len() as c_int), &mut argv.as_mut_ptr(), LLVMFuzzerTestOneInput)
        };
        std::process::exit(code)
    }
}

#[test]
#[should_panic(expected = "refuses nearly every input")]
fn a_property_that_refuses_every_input_fails() {
    run("span", |_| None);
}

#[test]
#[should_panic(expected = "minimal failing input")]
fn a_fault_that_no_seed_shows_is_found() {
    run("span", |text| {
        assert!(text.is_ascii());
        Some(())
    });
}
