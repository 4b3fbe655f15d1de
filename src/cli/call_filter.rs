//! The flags with which `log --calls` and `stats` pick calls.

use std::time::{SystemTime, UNIX_EPOCH};

use super::Invocation;
use crate::api::operations::{CallFilter, Outcome};

#[derive(clap::Args)]
pub struct FilterFlags {
    /// Only calls of this tool: a name or a glob, with or without NS. in front
    #[arg(long, value_name = "TOOL")]
    tool: Option<String>,
    /// Only calls since then: a time ago such as 2h, or a date or time in UTC
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<String>,
    /// Only calls that ended this way
    #[arg(long)]
    outcome: Option<Outcome>,
}

impl FilterFlags {
    /// Only the flag `--session` is a filter. A session that comes from a variable is not.
    pub fn filter(self, invocation: &Invocation) -> CallFilter {
        let Self { tool, since, outcome } = self;
        CallFilter { tool, session: invocation.caller.session.clone(), since, outcome }
    }
}

fn parse_since(text: &str) -> Result<String, &'static str> {
    let time = match humantime::parse_duration(text) {
        Ok(ago) => SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH),
        Err(_) => ["", ":00", " 00:00:00"]
            .iter()
            .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok())
            .ok_or("write it as 30m, 2h, 7d, 2026-03-04 or 2026-03-04T09:30:00Z")?,
    };
    Ok(humantime::format_rfc3339_micros(time).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_may_leave_out_the_end_of_its_time() {
        for text in ["2026-03-04", "2026-03-04 00:00", "2026-03-04T00:00:00Z"] {
            assert_eq!(parse_since(text).unwrap(), "2026-03-04T00:00:00.000000Z");
        }
        assert!(parse_since("100000y").unwrap().starts_with("1970"));
        assert!(parse_since("yesterday").is_err());
    }
}
