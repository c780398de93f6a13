//! The files in which frameworks keep their configuration, and how each reads a variable.

use std::path::Path;

use bstr::ByteSlice;

use crate::sys::fs;
use crate::wiring::spellings::is_among;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
    Ruby,
    /// YAML with embedded Ruby, as in `config/database.yml`.
    RailsYaml,
    Elixir,
    /// Spring's properties or YAML.
    Spring,
    Prisma,
    PackageJson,
    PhpUnit,
    /// Any other text, in which only URLs are found.
    Plain,
}

/// The ends of the paths of configuration files. A `*` stands for any text within one name.
const CONFIGURATION: &[(Language, &[&str])] = &[
    (
        Language::Python,
        &[
            "settings.py",
            "*_settings.py",
            "settings/*.py",
            "celery.py",
            "celeryconfig.py",
        ],
    ),
    (
        Language::JavaScript,
        &[
            "vite.config.*",
            "vitest.config.*",
            "next.config.*",
            "nuxt.config.*",
            "astro.config.*",
            "drizzle.config.*",
            "prisma.config.*",
            "playwright.config.*",
            "cypress.config.*",
            "knexfile.*",
            "ormconfig.js",
            "ormconfig.ts",
            "data-source.ts",
        ],
    ),
    (
        Language::Ruby,
        &[
            "config/initializers/redis.rb",
            "config/initializers/sidekiq.rb",
            "config/environments/*.rb",
            "config/puma.rb",
        ],
    ),
    (
        Language::RailsYaml,
        &["config/database.yml", "config/cable.yml"],
    ),
    (Language::Elixir, &["config/dev.exs", "config/test.exs"]),
    (
        Language::Spring,
        &[
            "resources/application*.properties",
            "resources/application*.yml",
            "resources/application*.yaml",
        ],
    ),
    (Language::Prisma, &["schema.prisma"]),
    (Language::PackageJson, &["package.json"]),
    (
        Language::PhpUnit,
        &["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"],
    ),
    (
        Language::Plain,
        &[
            "alembic.ini",
            "appsettings.Development.json",
            "ormconfig.json",
        ],
    ),
];

/// Every path above ends with one of these, which is far quicker to test.
const ENDINGS: &[&str] = &[
    ".py",
    "js",
    "ts",
    ".rb",
    "ml",
    ".exs",
    ".properties",
    ".prisma",
    ".json",
    ".dist",
    ".ini",
];

/// Folders whose files are not the application's own.
const ASIDE: &[&str] = &[
    "example",
    "examples",
    "fixture",
    "fixtures",
    "__fixtures__",
    "template",
    "templates",
    "sample",
    "samples",
    "docs",
    "test",
    "tests",
    "__tests__",
    "testdata",
    "vendor",
    "third_party",
    "node_modules",
    "site-packages",
    "playground",
    "deploy",
];

/// Whether a file lies among examples, fixtures or other people's code.
pub fn lies_aside(path: &Path) -> bool {
    let folders = path.parent().into_iter().flatten();
    folders
        .filter_map(|folder| folder.to_str())
        .any(|folder| is_among(folder, ASIDE))
}

impl Language {
    /// The language of a framework's configuration file. `None` for any other file.
    pub fn of(path: &Path) -> Option<Self> {
        let bytes = fs::bytes_of(path);
        if !ENDINGS.iter().any(|ending| bytes.ends_with_str(ending)) {
            return None;
        }
        let fits = |pattern: &&str| {
            let mut names = bytes.rsplit_str("/");
            pattern
                .rsplit('/')
                .all(|wanted| names.next().is_some_and(|name| name_fits(name, wanted)))
        };
        let (language, _) = CONFIGURATION
            .iter()
            .find(|(_, patterns)| patterns.iter().any(fits))?;
        (!lies_aside(path)).then_some(*language)
    }

    /// Whether its blocks stand in braces. Otherwise they are indented.
    pub fn has_braces(self) -> bool {
        matches!(self, Self::Python | Self::JavaScript)
    }

    /// Whether a URL outside quotes can only be part of a comment.
    pub fn quotes_all_text(self) -> bool {
        matches!(
            self,
            Self::Python | Self::JavaScript | Self::Ruby | Self::Elixir | Self::Prisma
        )
    }

    /// The code that reads a variable, with `default` for where it is not set.
    pub fn read_variable(self, variable: &str, default: &str) -> Option<String> {
        let is_number = default.parse::<u16>().is_ok();
        Some(match self {
            Self::Python => format!("os.environ.get({variable:?}, {default:?})"),
            Self::JavaScript if is_number => format!("Number(process.env.{variable} ?? {default})"),
            Self::JavaScript => format!("process.env.{variable} ?? {default:?}"),
            Self::Ruby => format!("ENV.fetch({variable:?}, {default:?})"),
            Self::RailsYaml => format!("<%= ENV.fetch({variable:?}, {default:?}) %>"),
            Self::Elixir => format!("System.get_env({variable:?}, {default:?})"),
            Self::Spring => format!("${{{variable}:{default}}}"),
            Self::Prisma => format!("env({variable:?})"),
            Self::PackageJson => format!("${{{variable}:-{default}}}"),
            Self::PhpUnit | Self::Plain => return None,
        })
    }
}

fn name_fits(name: &[u8], pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.starts_with_str(start) && name[start.len()..].ends_with_str(end),
        None => name == pattern.as_bytes(),
    }
}
