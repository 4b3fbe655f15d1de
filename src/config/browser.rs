//! Recognises a server that drives a browser. Agents that shared one would see each other's tabs.

use super::self_reference::program_name;

const BROWSERS: [&str; 7] = [
    "playwright", "puppeteer", "chrome-devtools", "firefox-devtools", "selenium", "browserbase",
    "browser-use",
];

pub fn is_browser(command: &str, args: &[String]) -> bool {
    let is_package = |word: &&str| {
        word.contains("node_modules/")
            || (!word.starts_with(['-', '/', '.', '~', '$', '\\']) && !word.contains("://"))
    };
    let mut words = args.iter().map(String::as_str).filter(is_package).chain([program_name(command)]);
    words.any(|word| BROWSERS.iter().any(|name| word.contains(name)))
}

/// A note for the browsers that keep a profile on disk, unless they are told not to.
pub fn profile_note(command: &str, args: &[String]) -> Option<&'static str> {
    let has = |part: &str| command.contains(part) || args.iter().any(|arg| arg.contains(part));
    let keeps_a_profile = ["@playwright/mcp", "playwright-mcp", "chrome-devtools-mcp"].into_iter().any(has);
    (keeps_a_profile && !has("--isolated"))
        .then_some("sessions cannot share one browser profile; for two at once, add --isolated to its args")
}
