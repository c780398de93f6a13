//! Worktree names, and the pull requests that stand in for one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result, err};

/// A name that is safe as a folder, as part of a branch and as a command's argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Name(String);

impl Name {
    pub fn new(name: &str) -> Result<Self> {
        match fault(name) {
            None => Ok(Self(name.into())),
            Some(fault) => {
                let shown: String = name.chars().take(80).collect();
                Err(err!(
                    WorktreeInvalidSlug,
                    "{shown:?} is not a valid name: {fault}"
                )
                .hint("Use up to 64 letters, digits, `.`, `_` and `-`, with `/` between parts."))
            }
        }
    }

    /// A random `adjective-adjective-noun`.
    pub fn generate() -> Self {
        let words = petname::Petnames::small();
        let pick = |list: &[&'static str]| list[fastrand::usize(..list.len())];
        Self(format!(
            "{}-{}-{}",
            pick(&words.adjectives),
            pick(&words.adjectives),
            pick(&words.nouns)
        ))
    }

    pub fn for_agent() -> Self {
        Self(format!("agent-{}", crate::text::random_hex(4)))
    }

    /// Whether this is the kind of name that coding agents give their subagents' worktrees.
    pub fn is_agent(&self) -> bool {
        let hex = self.0.strip_prefix("agent-").unwrap_or_default();
        hex.len() >= 6 && hex.chars().all(|c| c.is_ascii_hexdigit())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as a folder's name. It has no character that a pattern or a shell would act on.
    pub fn slug(&self) -> String {
        self.0.replace('/', "-")
    }

    /// A new id for a worktree of this name, or for its trash entry.
    pub(crate) fn new_id(&self) -> String {
        format!("{}-{}", self.slug(), crate::text::random_hex(4))
    }

    /// Whether a text ends as the results of [`Self::new_id`] do.
    pub(crate) fn ends_like_an_id(text: &str) -> bool {
        let random = text.rsplit_once('-').map_or("", |(_, random)| random);
        random.len() == 8 && random.bytes().all(|digit| digit.is_ascii_hexdigit())
    }

    /// The name as a record's key: its own, but for letter case.
    pub(crate) fn key(&self) -> String {
        self.0.replace('/', "+").to_ascii_lowercase()
    }
}

/// Why a text cannot be a name, if it cannot.
fn fault(name: &str) -> Option<&'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
    let any_part = |test: fn(&str) -> bool| name.split('/').any(test);
    if name.is_empty() {
        Some("it is empty")
    } else if !name.chars().all(is_allowed) {
        Some("it has a character that is not allowed")
    } else if name.len() > 64 {
        Some("it is longer than 64 characters")
    } else if name.contains("..") {
        Some("it contains `..`")
    } else if any_part(str::is_empty) {
        Some("one of its parts is empty")
    } else if any_part(|part| part.starts_with(['.', '-'])) {
        Some("one of its parts starts with `.` or `-`")
    } else if name.ends_with('.') || any_part(|part| part.ends_with(".lock")) {
        Some("git refuses a branch that ends in `.` or `.lock`")
    } else {
        None
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::new(&name)
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0
    }
}

/// A GitHub pull request or a GitLab merge request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    /// The host and the `owner/repository` of the URL, when it was given as one.
    pub repository: Option<(String, String)>,
}

impl PullRequest {
    /// Reads `#123` or a request's URL.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(number) = text.strip_prefix('#') {
            return Some(Self {
                number: number.parse().ok()?,
                repository: None,
            });
        }
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let parts: Vec<&str> = url.path_segments()?.filter(|part| *part != "-").collect();
        // The repository's path has at least one part, and may itself have one called `pull`.
        for kind_at in 1..parts.len() {
            if let ["pull" | "merge_requests", number, ..] = parts[kind_at..]
                && let Ok(number) = number.parse()
            {
                let repository = Some((url.host_str()?.into(), parts[..kind_at].join("/")));
                return Some(Self { number, repository });
            }
        }
        None
    }

    /// The name of its worktree.
    pub fn name(&self) -> Name {
        Name(format!("pr-{}", self.number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rule() {
        for good in ["a", "feat/x.y_z-1", "A9", &"x".repeat(64)] {
            assert!(Name::new(good).is_ok(), "{good}");
        }
        for bad in [
            "",
            "a b",
            "a//b",
            "/a",
            "a/",
            ".a",
            "a/-b",
            "a..b",
            "a.",
            "a.lock/b",
            "é",
            "a+b",
            &"x".repeat(65),
        ] {
            assert!(Name::new(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn generated_names_are_valid() {
        for _ in 0..2000 {
            let name = Name::generate();
            assert_eq!(
                Name::new(name.as_str())
                    .unwrap()
                    .as_str()
                    .split('-')
                    .count(),
                3
            );
        }
    }

    #[test]
    fn requests_are_read_from_urls() {
        let read = |text| {
            PullRequest::parse(text).map(|pr| (pr.number, pr.repository.unwrap_or_default().1))
        };
        assert_eq!(read("#12"), Some((12, String::new())));
        assert_eq!(
            read("https://github.com/o/r/pull/7/files?w=1#diff"),
            Some((7, "o/r".into()))
        );
        assert_eq!(
            read("https://git.example/g/s/r/-/merge_requests/9/diffs"),
            Some((9, "g/s/r".into()))
        );
        assert_eq!(read("https://github.com/o/r/issues/7"), None);
    }
}
