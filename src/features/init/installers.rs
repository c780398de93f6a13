//! The package managers that `init` knows, by their lockfiles.

use std::path::Path;

pub struct Installer {
    pub lockfile: &'static str,
    pub command: Option<&'static str>,
    /// The folder that it fills, if copying that saves time.
    pub folder: Option<&'static str>,
}

const fn installer(
    lockfile: &'static str,
    command: Option<&'static str>,
    folder: Option<&'static str>,
) -> Installer {
    Installer {
        lockfile,
        command,
        folder,
    }
}

pub const PIP_LOCKFILE: &str = "requirements.txt";
const NPM: &str = "npm install --prefer-offline --no-audit --no-fund --no-save";

/// For each language, the first lockfile found counts.
pub const LANGUAGES: [&[Installer]; 5] = [
    &[
        installer(
            "pnpm-lock.yaml",
            Some("pnpm install --frozen-lockfile"),
            None,
        ),
        installer("yarn.lock", Some("yarn install"), Some("node_modules")),
        installer("bun.lock", Some("bun install"), Some("node_modules")),
        installer("package-lock.json", Some(NPM), Some("node_modules")),
    ],
    &[
        installer("uv.lock", Some("uv sync --frozen"), None),
        installer("poetry.lock", Some("poetry install"), None),
        installer(PIP_LOCKFILE, Some("python3"), None),
    ],
    &[
        installer("Cargo.lock", None, Some("target")),
        installer("Cargo.toml", None, Some("target")),
    ],
    &[installer("Gemfile.lock", Some("bundle install"), None)],
    &[installer(
        "composer.lock",
        Some("composer install"),
        Some("vendor"),
    )],
];

pub fn is_lockfile(path: &Path) -> bool {
    LANGUAGES
        .iter()
        .flat_map(|installers| *installers)
        .any(|installer| path.ends_with(installer.lockfile))
}
