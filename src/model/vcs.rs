//! The version control systems whose checkouts ramet recognises.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vcs {
    Jj,
    Git,
    Hg,
    Svn,
    Fossil,
}

/// A file at the top of each system's checkouts. Git has several layouts, and so no single such file.
const MARKERS: [(&str, Vcs); 5] = [
    (".jj/repo", Vcs::Jj),
    (".hg/requires", Vcs::Hg),
    (".svn/wc.db", Vcs::Svn),
    (".fslckout", Vcs::Fossil),
    ("_FOSSIL_", Vcs::Fossil),
];

impl Vcs {
    /// The name of its provider and of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jj => "jj",
            Self::Git => "git",
            Self::Hg => "hg",
            Self::Svn => "svn",
            Self::Fossil => "fossil",
        }
    }

    /// The system other than git whose checkout has its root exactly here.
    pub(crate) fn marked_at(dir: &Path) -> Option<Self> {
        let (_, vcs) = MARKERS
            .iter()
            .find(|(marker, _)| dir.join(marker).exists())?;
        Some(*vcs)
    }
}
