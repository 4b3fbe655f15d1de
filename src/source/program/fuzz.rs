//! Whatever an adapter declares, a value never becomes an option.

use serde_json::json;

use super::argv::Run;
use super::listing;
use crate::config::adapter::SEPARATOR;
use crate::config::adapter_files;
use crate::config::entry::Launch;

#[test]
fn adapters() {
    crate::fuzz::run("adapter", |text| {
        let Launch::Program(adapter) = adapter_files::read("a.json".as_ref(), "a", text).ok()?.launch else {
            panic!()
        };
        assert_eq!(listing::of(&adapter).tools.len(), adapter.tools.len().max(1));
        for (tool, param) in
            adapter.tools.iter().flat_map(|tool| tool.params.iter().map(move |param| (tool, param)))
        {
            for value in [json!("--sly"), json!(["--sly", "-é"]), json!([["-", "--sly"]])] {
                let Ok(run) = Run::new(&adapter, &tool.name, &json!({&param.name: value})) else { continue };
                let mut options = adapter.args.iter().chain(&run.words).take_while(|word| *word != SEPARATOR);
                assert!(options.all(|word| word != "--sly"), "{:?}", run.words);
            }
        }
        Some(())
    });
}
