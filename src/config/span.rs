//! A length of time as people write it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A time limit such as `30s` or `5m`. Zero means no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(Duration);

impl schemars::JsonSchema for Span {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "examples": ["30s", "5m"]})
    }
}

impl Span {
    /// One year. It is used for "no limit", and adding it to a clock cannot overflow.
    const MAX_LENGTH: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    /// A thousand years. A longer time could be printed with more digits than `from_str` accepts.
    const MAX_STORED: Duration = Duration::from_secs(1000 * 31_557_600);

    pub fn limit(self) -> Duration {
        if self.0.is_zero() { Self::MAX_LENGTH } else { self.0.min(Self::MAX_LENGTH) }
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // humantime panics on some sums that overflow. Those need longer numbers, or more numbers, than this allows.
        let is_small = text.len() <= 100
            && text
                .split(|c: char| !c.is_ascii_digit() && !c.is_whitespace())
                .all(|number| number.matches(char::is_numeric).count() <= 10);
        if is_small && let Ok(time) = humantime::parse_duration(text.trim()) {
            return Ok(Self(time.min(Self::MAX_STORED)));
        }
        Err("expected a time with its unit, such as \"500ms\", \"30s\" or \"5m\"".into())
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_needs_a_unit_and_zero_is_no_limit() {
        let limit = |text: &str| text.parse::<Span>().map(Span::limit).ok();
        assert_eq!(limit("1m 30s"), Some(Duration::from_secs(90)));
        assert_eq!(limit("1.5s"), Some(Duration::from_millis(1500)));
        assert_eq!(limit("0"), Some(Span::MAX_LENGTH));
        assert_eq!(limit("9999999years"), Some(Span::MAX_LENGTH));
        assert_eq!(limit("30"), None);
        assert_eq!("2years 9999999999years".parse::<Span>().unwrap().to_string(), "1000years");
        assert_eq!(limit("18446744073709551615s 1000000000ns"), None);
    }
}
