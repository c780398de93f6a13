//! Which files git might convert on checkout. The answer errs towards "might": any rule that turns
//! a conversion on counts, even if a later one turns it off, since git then simply writes that file.

use std::path::PathBuf;

use bstr::ByteSlice;
use gix_attributes::StateRef;
use gix_attributes::parse::Kind;
use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

use crate::provider::git::repo::{Config, Layout};
use crate::sys::{fs, process};
use crate::{Context, text};

/// The attribute files outside the tree: the system's, the user's and the repository's.
pub struct Outside(Vec<Vec<u8>>);

impl Outside {
    /// Reads the attribute files. Returns `None` if there may be one that cannot be found or read.
    pub fn read(layout: &Layout, config: &Config, cx: &Context) -> Option<Self> {
        let user = match config.get("core.attributesfile") {
            Some(file) if file.starts_with("~/") => Some(cx.home()?.join(&file[2..])),
            Some(file) if file.starts_with('/') => Some(file.into()),
            Some(_) => return None,
            None => cx.config_home().map(|config| config.join("git/attributes")),
        };
        let program = fs::resolve(&process::find("git".as_ref(), &layout.dir, cx).ok()?);
        let system = program
            .ancestors()
            .nth(2)
            .map(|prefix| prefix.join("etc/gitattributes"));
        let files = [
            Some(PathBuf::from("/etc/gitattributes")),
            system,
            user,
            Some(layout.common.join("info/attributes")),
        ];
        let contents = files
            .iter()
            .flatten()
            .map(|file| Some(fs::read(file).ok()?.unwrap_or_default()));
        contents.collect::<Option<_>>().map(Self)
    }

    pub fn fingerprint(&self) -> String {
        text::short_hash(self.0.join(&0))
    }
}

/// The converting rules in force in one folder.
pub struct Rules<'a> {
    parent: Option<&'a Rules<'a>>,
    /// The length of the folder's path, with its slash.
    prefix: usize,
    /// `None` if a file has a line that cannot be read, which could mean anything.
    patterns: Option<Vec<Pattern>>,
    macros: Vec<String>,
}

impl<'a> Rules<'a> {
    /// The rules of the root folder. Only its attribute file and the outside ones can define macros.
    pub fn at_root(outside: &Outside, tracked: Option<&[u8]>) -> Self {
        let files = || outside.0.iter().map(Vec::as_slice).chain(tracked);
        let mut macros = Vec::new();
        // A macro may convert by way of another, so each one that is found starts the search again.
        while let Some(name) = next_converting_macro(files(), &macros) {
            macros.push(name);
        }
        let patterns: Option<Vec<_>> = files().map(|file| patterns(file, &macros)).collect();
        Self {
            parent: None,
            prefix: 0,
            patterns: patterns.map(|lists| lists.concat()),
            macros,
        }
    }

    pub fn below(&'a self, prefix: usize, file: &[u8]) -> Self {
        Self {
            parent: Some(self),
            prefix,
            patterns: patterns(file, &self.macros),
            macros: self.macros.clone(),
        }
    }

    pub fn might_convert(&self, path: &[u8]) -> bool {
        let relative = path[self.prefix..].as_bstr();
        let matches = |pattern: &Pattern| {
            let name = relative.rfind_byte(b'/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            [Case::Sensitive, Case::Fold].into_iter().any(|case| {
                pattern.matches_repo_relative_path(relative, name, Some(false), case, mode)
            })
        };
        let Some(patterns) = &self.patterns else {
            return true;
        };
        patterns.iter().any(matches) || self.parent.is_some_and(|parent| parent.might_convert(path))
    }
}

/// The first macro in `files` that turns on a conversion and is not yet `known`.
fn next_converting_macro<'a>(
    files: impl Iterator<Item = &'a [u8]>,
    known: &[String],
) -> Option<String> {
    for file in files {
        for kind in converting(file, known).unwrap_or_default() {
            if let Kind::Macro(name) = kind {
                let name = name.as_str().to_owned();
                if !known.contains(&name) {
                    return Some(name);
                }
            }
        }
    }
    None
}

/// The patterns of the lines that turn on a conversion.
fn patterns(file: &[u8], macros: &[String]) -> Option<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for kind in converting(file, macros)? {
        if let Kind::Pattern(pattern) = kind {
            patterns.push(pattern);
        }
    }
    Some(patterns)
}

/// The patterns and macros of the lines that turn on a conversion.
fn converting(file: &[u8], macros: &[String]) -> Option<Vec<Kind>> {
    let mut found = Vec::new();
    for line in gix_attributes::parse(file) {
        let (kind, assignments, _) = line.ok()?;
        let mut converts = false;
        for assignment in assignments {
            let assignment = assignment.ok()?;
            converts |= match (assignment.name.as_str(), assignment.state) {
                (_, StateRef::Unset | StateRef::Unspecified) => false,
                ("eol", StateRef::Value(value)) => value.as_bstr() != "lf",
                ("filter" | "ident" | "working-tree-encoding", _) => true,
                (name, _) => macros.iter().any(|known| known == name),
            };
        }
        if converts {
            found.push(kind);
        }
    }
    Some(found)
}
