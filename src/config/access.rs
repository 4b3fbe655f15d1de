//! What a named token or an iroh identity may do.

use std::str::FromStr;

use super::settings::{Layer, Pairs, Setting};
use crate::error::{Error, Result};

/// It is written as `all`, `read-only`, `profile:NAME`, or the last two with a space between them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Access {
    pub is_read_only: bool,
    pub profile: Option<String>,
}

impl Access {
    /// The access that the setting gives to `name`, or `None` if it is not listed there.
    pub fn listed(values: &Layer, setting: &Setting<Pairs>, name: &str) -> Result<Option<Self>> {
        let pairs = values.get(setting).unwrap_or_default();
        let written = pairs.iter().find(|(listed, _)| listed == name);
        let access = written.map(|(_, text)| text.parse()).transpose();
        access.map_err(|cause| Error::config(format!("{}.{name}: {cause}", setting.0.key)))
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }
}

impl FromStr for Access {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limited = |is_read_only, word: &str| {
            let profile = word.strip_prefix("profile:").filter(|name| !name.is_empty())?;
            Some(Self { is_read_only, profile: Some(profile.to_owned()) })
        };
        let access = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["all"] => Some(Self::default()),
            ["read-only"] => Some(Self { is_read_only: true, profile: None }),
            ["read-only", profile] | [profile, "read-only"] => limited(true, profile),
            [profile] => limited(false, profile),
            _ => None,
        };
        access.ok_or(r#"expected "all", "read-only", "profile:NAME" or "read-only profile:NAME""#)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_grants_nothing() {
        for text in ["", "readonly", "profile:", "all read-only", "profile:a profile:b", "true"] {
            assert!(text.parse::<Access>().is_err(), "{text}");
        }
        let both = Access { is_read_only: true, profile: Some("ci".into()) };
        assert_eq!("profile:ci  read-only".parse(), Ok(both));
    }
}
