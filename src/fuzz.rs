//! Feeds a parser the seeds in `tests/seeds/`, and mutations of them. Each folder's `fuzz.rs` has its properties.
//!
//! A run is the same every time. `tests/fuzz` makes it longer, and guides it by coverage.

use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;

const USUAL_INPUTS: usize = 300;
const MAX_INPUT: usize = 8 << 10;
const MEMORY: u64 = 2 << 30;
const ODD_TEXT: &str = "é|İ|天|😀|\u{a0}|\u{2028}|\u{feff}|\0|\u{1b}|\u{8}|\r|\n|\n  |\t| |\\|\\u|\\ud800|'|\"|`|(|)|[|]|{|}|<|>|$|${|#|%|~|/|*/|..|-|--|=|:|,|;|*|?|@|0|-1|18446744073709551615|1e999";
const ODD_VALUES: &str = r##"[null, true, false, 0, -1, 1.5, 1e999, 18446744073709551616, "", "#", [], {}, [[]], [null], {"": {}}, {"$ref": "#"}]"##;

/// How many edges of the code have been reached, in a build that reports them.
static EDGES: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_trace_pc_guard_init(_: *mut u32, _: *mut u32) {}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_trace_pc_guard(is_reached: &mut u32) {
    if *is_reached == 0 {
        *is_reached = 1;
        EDGES.fetch_add(1, Relaxed);
    }
}

/// `property` panics on a fault, and gives `None` for input that is refused. In a file of seeds, `%%` lines part them.
pub fn run(name: &str, property: impl Fn(&str) -> Option<()>) {
    let seeds =
        std::fs::read_to_string(format!("{}/tests/seeds/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let corpus: Vec<_> = seeds.trim_end().split("\n%%\n").map(str::to_owned).collect();
    let count = std::env::var("FUZZ_INPUTS").map_or(USUAL_INPUTS, |count| count.parse().unwrap());
    let seeds = corpus.len();
    let mut accepted = 0;
    let mut mutator = Mutator { random: TestRng::deterministic_rng(RngAlgorithm::XorShift), corpus };
    // macOS may refuse this.
    let _ = setrlimit(Resource::Data, Rlimit { current: Some(MEMORY), maximum: Some(MEMORY) });
    // It stays behind if the input hangs, or uses up the stack or the memory.
    let latest = tempfile::NamedTempFile::with_prefix(format!("mcpx-fuzz-{name}-")).unwrap();
    for at in 0..seeds + count {
        let input = if at < seeds { mutator.corpus[at].clone() } else { mutator.input() };
        latest
            .as_file()
            .write_all_at(input.as_bytes(), 0)
            .and(latest.as_file().set_len(input.len() as u64))
            .unwrap();
        let edges = EDGES.load(Relaxed);
        let outcome = catch_unwind(AssertUnwindSafe(|| property(&input)));
        let is_accepted =
            outcome.unwrap_or_else(|_| panic!("{name} fails on input {at}:\n{input}")).is_some();
        accepted += usize::from(is_accepted);
        // With no coverage to go by, some of what is accepted is built on.
        if EDGES.load(Relaxed) > edges || (edges == 0 && is_accepted && at % 16 == 0) {
            mutator.corpus.push(input);
        }
    }
    println!("{name}: {count} inputs, {accepted} accepted, {} kept", mutator.corpus.len());
    assert!(accepted > seeds + count / 50, "{name} refuses nearly all, so its property shows little");
}

struct Mutator {
    random: TestRng,
    corpus: Vec<String>,
}

impl Mutator {
    fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end.max(1))
    }

    fn pick<T: Clone + Default>(&mut self, items: &[T]) -> T {
        items.get(self.below(items.len())).cloned().unwrap_or_default()
    }

    fn known(&mut self) -> String {
        let at = self.below(self.corpus.len());
        self.corpus[at].clone()
    }

    /// JSON mostly stays JSON, or little of it would get past its syntax.
    fn input(&mut self) -> String {
        let mut text = self.known();
        for _ in 0..=self.below(4) {
            text = match serde_json::from_str(&text) {
                Ok(value @ (Value::Array(_) | Value::Object(_))) if self.below(16) > 0 => {
                    self.json(value).to_string()
                }
                _ => self.text(&text),
            };
            text.truncate(text.floor_char_boundary(MAX_INPUT));
        }
        text
    }

    /// Splits a text around a few of its words and marks.
    fn cut<'a>(&mut self, text: &'a str) -> [&'a str; 3] {
        let marks = text
            .match_indices(|c: char| !c.is_ascii_alphanumeric())
            .flat_map(|(at, mark)| [at, at + mark.len()]);
        let edges: Vec<_> = [0].into_iter().chain(marks).chain([text.len()]).collect();
        let first = self.below(edges.len());
        let most = self.pick(&[2, 4, 8, 64]);
        let start = edges[first];
        let end = edges[(first + self.below(most)).min(edges.len() - 1)];
        [&text[..start], &text[start..end], &text[end..]]
    }

    fn text(&mut self, text: &str) -> String {
        let [before, part, after] = self.cut(text);
        let other = self.known();
        match self.below(16) {
            0 => before.to_owned(),
            1 => [before, &part.repeat(self.pick(&[2, 3, 40, 600])), after].concat(),
            2..4 => [before, after].concat(),
            4..10 => [before, self.pick(&Vec::from_iter(ODD_TEXT.split('|'))), after].concat(),
            _ => [before, self.cut(&other)[1], self.pick(&[part, ""]), after].concat(),
        }
    }

    fn place(&mut self, value: &Value) -> String {
        fn gather(value: &Value, pointer: String, all: &mut Vec<String>) {
            for (key, member) in value.as_object().into_iter().flatten() {
                gather(member, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), all);
            }
            for (at, item) in value.as_array().into_iter().flatten().enumerate() {
                gather(item, format!("{pointer}/{at}"), all);
            }
            all.push(pointer);
        }
        let mut all = Vec::new();
        gather(value, String::new(), &mut all);
        self.pick(&all)
    }

    fn json(&mut self, mut whole: Value) -> Value {
        let other: Value = serde_json::from_str(&self.known()).unwrap_or_default();
        let graft = other.pointer(&self.place(&other)).unwrap().clone();
        let place = self.place(&whole);
        match (self.below(6), whole.pointer_mut(&place).unwrap()) {
            (0, part) => *part = self.pick(&serde_json::from_str::<Vec<Value>>(ODD_VALUES).unwrap()),
            (1, part) => *part = graft,
            (2, Value::Object(members)) => {
                let key = self.pick(&Vec::from_iter(members.keys().cloned()));
                let renamed = members.shift_remove(&key).filter(|_| self.below(2) == 0);
                members.extend(renamed.map(|member| (self.text(&key), member)));
            }
            (_, Value::Object(members)) => members.extend(graft.as_object().cloned().unwrap_or_default()),
            (2, Value::Array(items)) => drop(items.pop()),
            (3, Value::Array(items)) => items.extend_from_within(..),
            (_, Value::Array(items)) => items.push(graft),
            (_, Value::String(text)) => *text = self.text(text),
            (_, part) => *part = graft,
        }
        whole
    }
}
