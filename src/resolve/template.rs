//! `{{port}}` and the other values that differ from one instance of a definition to the next.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Endpoint, Web};
use crate::config::expand::TEMPLATES;
use crate::digest::sha256;

/// Neither a config nor a variable can hold this, so only a template that was written counts as one.
const MARK: char = '\0';

/// The text with its templates marked, but for those after a backslash. To be done before references are expanded.
pub(super) fn mark(text: &str) -> String {
    TEMPLATES.iter().fold(text.to_owned(), |text, name| {
        let written = format!("{{{{{name}}}}}");
        let marked = format!("{MARK}{name}{MARK}");
        text.replace(&written, &marked).replace(&format!("\\{marked}"), &written)
    })
}

/// A session's id as one harmless word, since it may end up in a path.
pub fn session_word(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_+".contains(c);
    if id.chars().all(is_plain) && !id.starts_with('-') && id.len() <= 100 {
        id.to_owned()
    } else {
        format!(
            "_{}-{}",
            id.chars().filter(|c| is_plain(*c)).take(40).collect::<String>(),
            &sha256(id.as_bytes())[..12]
        )
    }
}

impl Endpoint {
    pub fn uses(&self, name: &str) -> bool {
        let has_it = |text: &str| text.split(MARK).skip(1).step_by(2).any(|found| found == name);
        match self {
            Self::Stdio { args, env, .. } => {
                args.iter().any(|arg| has_it(arg)) || env.iter().any(|(_, value)| has_it(value))
            }
            Self::Http(web) => has_it(&web.url),
            Self::Api(_) => false,
        }
    }

    /// The endpoint of one instance.
    pub fn filled(&self, values: &[(&str, String)]) -> Self {
        let fill = |text: &str, encode: fn(&str) -> String| -> String {
            let value = |name: &str| {
                values
                    .iter()
                    .find(|(known, _)| *known == name)
                    .map(|(_, value)| encode(value))
                    .unwrap_or_default()
            };
            text.split(MARK)
                .enumerate()
                .map(|(at, piece)| if at % 2 == 0 { piece.to_owned() } else { value(piece) })
                .collect()
        };
        match self {
            Self::Stdio { command, args, env, dir, adapter } => Self::Stdio {
                command: command.clone(),
                args: args.iter().map(|arg| fill(arg, str::to_owned)).collect(),
                env: env.iter().map(|(name, value)| (name, fill(value, str::to_owned))).collect(),
                dir: dir.clone(),
                adapter: adapter.clone(),
            },
            Self::Api(_) => self.clone(),
            Self::Http(web) => {
                const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
                Self::Http(Web {
                    url: fill(&web.url, |value| utf8_percent_encode(value, RESERVED).to_string()),
                    ..web.clone()
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_part_of_a_url_and_an_unknown_template_stays_text() {
        let endpoint =
            Endpoint::Http(Web { url: mark("http://h:{{port}}/{{worktree}}?{{other}}"), ..Web::default() });
        let Endpoint::Http(Web { url, .. }) =
            endpoint.filled(&[("port", "80".into()), ("worktree", "/a b?".into())])
        else {
            panic!()
        };
        assert_eq!(
            (url.as_str(), endpoint.uses("port"), endpoint.uses("session")),
            ("http://h:80/%2Fa%20b%3F?{{other}}", true, false)
        );
    }

    #[test]
    fn a_session_cannot_climb_a_path_or_become_another() {
        assert_eq!(session_word("a1-b2"), "a1-b2");
        assert!(!session_word("../x").contains(['.', '/']) && session_word("../x") != session_word("./x"));
    }
}
