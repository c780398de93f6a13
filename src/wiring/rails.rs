//! Rails prefers `DATABASE_URL` to its configuration in every environment, and its tests empty their database.

use std::path::Path;

use super::code::{Config, RAILS_DATABASES, RAILS_URL};
use super::source::Category;
use crate::settings::ResourceSettings;
use crate::{Result, Vars, err};

/// Refuses a resource whose variable would aim the tests at the development data. Without the dotenv
/// gem, there is no file through which only development could get it.
pub fn refuse_url_for_tests(
    project: &Path,
    name: &str,
    settings: &ResourceSettings,
    category: &Category,
) -> Result<()> {
    let exports_the_url = settings.variable() == Some(RAILS_URL)
        && settings.file.is_none()
        && *category != Category::Sqlite;
    if !exports_the_url || !would_reach_tests(project) {
        return Ok(());
    }
    Err(err!(
        InvalidSettings,
        "resource `{name}` sets {RAILS_URL}, which Rails would use for its tests too, and they empty their database"
    )
    .hint(format!(
        "In {RAILS_DATABASES}, write each name as `database: <%= ENV.fetch(\"DB_NAME\", \"the name\") %>`, with TEST_DB_NAME \
         for the tests. Or give the test section a `url`, or add the dotenv gem."
    )))
}

fn would_reach_tests(project: &Path) -> bool {
    let Some(config) = Config::read(project, Path::new(RAILS_DATABASES)) else {
        return false;
    };
    let mentions = config.mentions(project, &|_| Vars::new());
    let has_own_variables =
        !mentions.is_empty() && mentions.iter().all(|mention| mention.variable.is_some());
    config.needs_exports && config.lets_url_reach_tests() && !has_own_variables
}
