//! Vite's configuration. Vite loads dotenv files only after it has read that, so `process.env` there
//! has exported variables alone. Its function `loadEnv` reads the files too.

use super::{Config, Language};

/// The code that a variable's name follows.
pub const READ_VARIABLE: &str = r#"loadEnv("development", ".", "")."#;

impl Config {
    pub(super) fn is_vites(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default();
        self.language == Language::JavaScript && name.as_encoded_bytes().starts_with(b"vite.")
    }

    pub(super) fn calls_load_env(&self) -> bool {
        self.is_vites() && self.text.contains("loadEnv")
    }

    /// Whether a changed line can call `loadEnv`.
    pub(super) fn can_load_env(&self) -> bool {
        self.calls_load_env() || self.import_to_change().is_some()
    }

    /// The number and new text of the line that must import `loadEnv` before a changed line can call it.
    pub fn import_to_change(&self) -> Option<(usize, String)> {
        if !self.is_vites() || self.text.contains("loadEnv") {
            return None;
        }
        let imports_from_vite = |line: &str| {
            line.starts_with("import {")
                && (line.contains("from 'vite'") || line.contains("from \"vite\""))
        };
        let mut lines = self.text.lines().zip(1..);
        let (line, number) = lines.find(|(line, _)| imports_from_vite(line))?;
        Some((number, line.replacen("import {", "import { loadEnv,", 1)))
    }
}
