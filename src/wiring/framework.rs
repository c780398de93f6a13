//! What ramet knows of frameworks: how each loads dotenv files, and where it listens by default.

use std::path::Path;

use super::dotenv::Quoting;
use crate::sys::fs::read_user_file;

/// Which dotenv files a loader reads, and which of them wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layers {
    /// Only `.env`.
    None,
    /// `.env.local` outranks `.env.development`, and tests do not read it.
    LikeNext,
    /// `.env.development` outranks `.env.local`, and tests read both.
    LikeVite,
    /// `.env.dev` outranks `.env.local`, and tests do not read that.
    LikeSymfony,
}

/// A way of loading dotenv files, and the text in a manifest that shows that a project uses it.
#[derive(Debug)]
pub struct Loader {
    manifest: &'static str,
    /// An empty one is in every manifest.
    marker: &'static str,
    pub layers: Layers,
    pub quoting: Quoting,
}

const fn loader(
    manifest: &'static str,
    marker: &'static str,
    layers: Layers,
    quoting: Quoting,
) -> Loader {
    Loader {
        manifest,
        marker,
        layers,
        quoting,
    }
}

/// The first that fits counts. A backend comes before the bundler in the same folder.
const LOADERS: &[Loader] = &[
    loader(
        "composer.json",
        "\"laravel/framework\"",
        Layers::None,
        Quoting::Common,
    ),
    loader(
        "composer.json",
        "\"symfony/dotenv\"",
        Layers::LikeSymfony,
        Quoting::Common,
    ),
    loader("Gemfile", "dotenv", Layers::LikeNext, Quoting::Common),
    loader("manage.py", "", Layers::None, Quoting::Python),
    loader(
        "package.json",
        "\"next\"",
        Layers::LikeNext,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"@next/env\"",
        Layers::LikeNext,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"react-scripts\"",
        Layers::LikeNext,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"dotenv-flow\"",
        Layers::LikeSymfony,
        Quoting::Node,
    ),
    loader(
        "package.json",
        "\"vite\"",
        Layers::LikeVite,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"astro\"",
        Layers::LikeVite,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"nuxt\"",
        Layers::None,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"dotenv-expand\"",
        Layers::None,
        Quoting::ExpandingNode,
    ),
    loader(
        "package.json",
        "\"dotenv-cli\"",
        Layers::None,
        Quoting::ExpandingNode,
    ),
    loader("package.json", "\"dotenv\"", Layers::None, Quoting::Node),
    loader("package.json", "--env-file", Layers::None, Quoting::Node),
    loader("pyproject.toml", "", Layers::None, Quoting::Python),
    loader("requirements.txt", "", Layers::None, Quoting::Python),
    loader("Pipfile", "", Layers::None, Quoting::Python),
    loader("compose.yaml", "env_file", Layers::None, Quoting::Common),
    loader(
        "docker-compose.yml",
        "env_file",
        Layers::None,
        Quoting::Common,
    ),
];

/// The loader of the nearest package at or above `folder`, which is relative to `root`.
pub fn loader_of(root: &Path, folder: &Path) -> Option<&'static Loader> {
    folder.ancestors().find_map(|dir| {
        let uses = |loader: &&Loader| has(&root.join(dir).join(loader.manifest), loader.marker);
        LOADERS.iter().find(uses)
    })
}

/// Whether a manifest has the marker on a line that is no comment.
fn has(manifest: &Path, marker: &str) -> bool {
    let Ok(Some(text)) = read_user_file(manifest) else {
        return false;
    };
    let is_active = |line: &str| line.contains(marker) && !line.trim_start().starts_with('#');
    marker.is_empty() || text.lines().any(is_active)
}

/// Whether the Rails application in this folder loads dotenv files.
pub fn has_dotenv_gem(app: &Path) -> bool {
    has(&app.join("Gemfile"), "dotenv")
}

impl Layers {
    pub fn local_outranks_environment(self) -> bool {
        self == Self::LikeNext
    }

    pub fn tests_skip_local(self) -> bool {
        matches!(self, Self::LikeNext | Self::LikeSymfony)
    }
}

/// A development server that a `dev` script in `package.json` starts.
pub struct ScriptServer {
    /// The words of its command.
    pub command: &'static str,
    pub port: u16,
    /// The exported variable that sets its port. Without one it needs `--port`.
    pub variable: Option<&'static str>,
}

const fn script(command: &'static str, port: u16, variable: Option<&'static str>) -> ScriptServer {
    ScriptServer {
        command,
        port,
        variable,
    }
}

pub const SCRIPT_SERVERS: &[ScriptServer] = &[
    script("next dev", 3000, Some("PORT")),
    script("next", 3000, Some("PORT")),
    script("nuxt dev", 3000, Some("PORT")),
    script("nuxi dev", 3000, Some("PORT")),
    script("react-scripts start", 3000, Some("PORT")),
    script("vite dev", 5173, None),
    script("vite serve", 5173, None),
    script("vite", 5173, None),
    script("react-router dev", 5173, None),
    script("astro dev", 4321, None),
    script("ng serve", 4200, None),
];

/// A development server that a framework brings along.
pub struct BuiltInServer {
    pub framework: &'static str,
    /// A file that only its projects have.
    pub marker: &'static str,
    pub port: u16,
    pub variable: &'static str,
    /// Whether it listens on that variable's port without being told to.
    pub reads_its_variable: bool,
    /// The command that starts it, up to where the port goes.
    pub start: &'static str,
}

pub const BUILT_IN_SERVERS: &[BuiltInServer] = &[
    BuiltInServer {
        framework: "Rails",
        marker: "bin/rails",
        port: 3000,
        variable: "PORT",
        reads_its_variable: true,
        start: "bin/rails server -p ",
    },
    BuiltInServer {
        framework: "Laravel",
        marker: "artisan",
        port: 8000,
        variable: "SERVER_PORT",
        reads_its_variable: true,
        start: "php artisan serve --port=",
    },
    BuiltInServer {
        framework: "Django",
        marker: "manage.py",
        port: 8000,
        variable: "PORT",
        reads_its_variable: false,
        start: "python manage.py runserver ",
    },
];

/// Files that set variables for a test run, but only those that are not exported already.
pub const TEST_RUNNER_FILES: &[&str] = &[
    "phpunit.xml",
    "phpunit.xml.dist",
    "phpunit.dist.xml",
    "pytest.ini",
];

/// Ignored files without which an application does not start.
pub const KEY_FILES: &[&str] = &[
    "config/master.key",
    "config/credentials/development.key",
    "config/credentials/test.key",
    "config/secrets.yml",
    "config/application.yml",
    "config/jwt/private.pem",
    "config/jwt/public.pem",
    "storage/oauth-private.key",
    "storage/oauth-public.key",
];
