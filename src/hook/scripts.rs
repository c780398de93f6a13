//! The provider scripts that are built into the binary. They speak the public hook protocol.

use std::time::Duration;

use crate::settings::{Action, Hook, Origin, ProviderHooks};

/// A checkout of a large project over the network can take its time.
const TIMEOUT: Duration = Duration::from_secs(3600);

pub const BUILT_IN: [(&str, &str); 5] = [
    ("jj", include_str!("../../hooks/jj.sh")),
    ("hg", include_str!("../../hooks/hg.sh")),
    ("svn", include_str!("../../hooks/svn.sh")),
    ("fossil", include_str!("../../hooks/fossil.sh")),
    ("copy", include_str!("../../hooks/copy.sh")),
];

const READS_COMMON: &str =
    "# shellcheck source=hooks/common.sh\n. \"$(dirname \"$0\")/common.sh\"\n";

/// A provider's script, as one file that needs no other.
pub fn source(provider: &str) -> Option<String> {
    let (_header, common) = include_str!("../../hooks/common.sh").split_once("\n\n")?;
    BUILT_IN
        .iter()
        .find(|(name, _)| *name == provider)
        .map(|(_, source)| source.replace(READS_COMMON, common))
}

pub fn hooks(provider: &str) -> Option<ProviderHooks> {
    let source = source(provider)?;
    let verb = |verb: &str| {
        let is_implemented = source.contains(&format!("\n{verb})"));
        if !is_implemented {
            return Vec::new();
        }
        let action = Action::BuiltIn {
            provider: provider.into(),
            verb: verb.into(),
        };
        let hook = Hook {
            action,
            timeout: TIMEOUT,
            is_async: false,
            origin: Origin::default(),
        };
        vec![hook]
    };
    Some(ProviderHooks {
        create: verb("create"),
        status: verb("status"),
        diff: verb("diff"),
        remove: verb("remove"),
    })
}
