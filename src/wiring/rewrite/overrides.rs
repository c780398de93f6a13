//! References in files that ramet must not edit: tracked dotenv files, and frameworks' configuration.
//! Each is overridden by an ignored file that outranks it, or by a variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Assignment, Work};
use crate::sys::fs;
use crate::wiring::code::{Config, Mention, RAILS_URL, Written};
use crate::wiring::dotenv::{Environment, Role};
use crate::wiring::files::{File, Files};
use crate::wiring::framework::{Layers, loader_of};
use crate::wiring::layers::{environments_of, outranking_value, overriding_file};
use crate::wiring::wire::{Lead, Wire};
use crate::{Result, Vars};

impl Work<'_> {
    /// `before` has the files as they were until they were changed in memory.
    pub(super) fn override_tracked_files(&mut self, before: &Files) -> Result<()> {
        let is_stuck = |file: &&File| {
            self.has_changed(file)
                && !self.is_editable(&file.path)
                && self.link_target(&file.path).is_none()
        };
        let stuck: Vec<File> = self.files.iter().filter(is_stuck).cloned().collect();
        for file in stuck {
            let old = before.get(&file.path).map(|file| &file.vars);
            let mut changed: Vars = file.vars.clone();
            changed.retain(|name, value| old.and_then(|old| old.get(name)) != Some(value));
            for environment in environments_of(&file) {
                self.override_in(&file, &environment, &changed)?;
            }
        }
        Ok(())
    }

    fn override_in(
        &mut self,
        file: &File,
        environment: &Environment,
        changed: &Vars,
    ) -> Result<()> {
        let loader = loader_of(&self.wiring.worktree, file.folder());
        let layers = loader.map_or(Layers::LikeVite, |loader| loader.layers);
        for (variable, value) in changed {
            let outranking = outranking_value(&self.files, file, variable, environment, layers);
            if outranking.is_some_and(|value| !value.is_empty()) {
                continue;
            }
            // Without a known loader, only a project that ignores the file shows that it would load it.
            let target = overriding_file(file, environment, layers);
            let may_write = match (&target, loader) {
                (Some(target), Some(_)) => self.may_write_or_hide(target)?,
                (Some(target), None) => self.may_write(target)?,
                (None, _) => false,
            };
            if may_write && let Some(target) = target {
                self.set(&target, variable, value)?;
            } else if *environment == Environment::Development {
                self.state.overrides.insert(variable.clone(), value.clone());
            }
        }
        Ok(())
    }

    /// Edits the configuration files that are the worktree's own, and gives a value to each variable
    /// that the others read in place of a literal.
    pub(super) fn follow_in_configuration(&mut self) -> Result<()> {
        let is_configuration = |path: &&PathBuf| !Role::fits(fs::bytes_of(path));
        let paths = self
            .state
            .files
            .union(&self.state.pending)
            .filter(is_configuration);
        // `None` for a variable that would need two values.
        let mut wanted: BTreeMap<String, Option<String>> = BTreeMap::new();
        // The variables that a configuration reads from particular files.
        let mut own_files: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
        for path in paths.cloned().collect::<Vec<_>>() {
            let is_pending = self.state.pending.contains(&path);
            let root = if is_pending {
                &self.wiring.project
            } else {
                &self.wiring.worktree
            };
            if self.wiring.wires.is_empty() && !is_pending {
                continue;
            }
            let Some(config) = Config::read(root, &path) else {
                self.copy_as_it_is(&path, is_pending)?;
                continue;
            };
            let mentions = self.mentions_in(&config);
            for (variable, value) in mentions
                .iter()
                .filter_map(|mention| self.wanted_by(&config, mention))
            {
                own_files
                    .entry(variable.clone())
                    .or_default()
                    .extend(config.own_dotenv_files());
                let known = wanted
                    .entry(variable)
                    .or_insert_with(|| Some(value.clone()));
                known.take_if(|known| *known != value);
            }
            self.follow_literals(&config, &mentions, is_pending)?;
        }

        for (variable, value) in wanted {
            let Some(value) = value else { continue };
            let is_in_a_file = self
                .files
                .iter()
                .any(|file| file.vars.contains_key(&variable));
            self.state.overrides.insert(variable.clone(), value.clone());
            if is_in_a_file {
                continue;
            }
            let mut is_set = false;
            for file in &own_files[&variable] {
                if self.may_write_or_hide(file)? {
                    self.set(file, &variable, &value)?;
                    is_set = true;
                }
            }
            if !is_set {
                self.assign_at_top(&Assignment {
                    variable,
                    value: Some(value),
                    file: None,
                    is_template: false,
                })?;
            }
        }
        Ok(())
    }

    fn copy_as_it_is(&mut self, path: &Path, is_pending: bool) -> Result<()> {
        if is_pending && let Some(bytes) = fs::read(&self.wiring.project.join(path))? {
            self.result.files.insert(path.into(), bytes);
        }
        Ok(())
    }

    fn mentions_in(&self, config: &Config) -> Vec<Mention> {
        if self.wiring.shared.has_file(&config.path) {
            return Vec::new();
        }
        let vars = |environment: &Environment| self.files.stack(config.app_folder(), environment);
        config.mentions(&self.wiring.worktree, &vars)
    }

    /// The variable that would make a mention follow, with its value.
    fn wanted_by(&self, config: &Config, mention: &Mention) -> Option<(String, String)> {
        let variable = mention
            .variable
            .clone()
            .filter(|name| !self.wiring.shared.has_variable(name))?;
        // A server's usual variable, such as `PORT`, would reach the servers of all other packages too.
        if matches!(mention.written, Written::Default(_)) && config.app_folder() != Path::new("") {
            return None;
        }
        let vars = self
            .files
            .stack(config.app_folder(), &mention.environment.or_development());
        if let Some(value) = vars.get(&variable).filter(|value| !value.is_empty()) {
            let scope = self.wiring.scope(&vars, config.app_folder());
            let is_own = self.wiring.leads_home(&variable, value, &scope)
                || self.wiring.lead(&mention.reference) == Lead::Own;
            return is_own.then(|| (variable, value.clone()));
        }
        let followed = self
            .wiring
            .follow_references(std::slice::from_ref(&mention.reference), &mention.value);
        let can_follow = followed.withheld.is_empty() && !followed.edits.is_empty();
        can_follow.then(|| (variable, followed.apply_to(&mention.value)))
    }

    fn follow_literals(
        &mut self,
        config: &Config,
        mentions: &[Mention],
        is_pending: bool,
    ) -> Result<()> {
        let mut text = config.text.clone();
        let mut edited_from = text.len();
        let mut waits = false;
        for mention in mentions.iter().rev() {
            let (Written::Literal(range), Lead::Source(wire)) =
                (&mention.written, self.wiring.lead(&mention.reference))
            else {
                continue;
            };
            if !self.may_write(&config.path)? {
                self.override_for_rails(config, mention, wire)?;
            } else if wire.own.is_none() {
                waits = true;
            } else if range.end <= edited_from {
                let no_vars = Vars::new();
                let scope = self.wiring.scope(&no_vars, config.app_folder());
                let mut references = vec![mention.reference.clone()];
                references.extend(self.wiring.references("", &mention.value, &scope));
                let followed = self.wiring.follow_references(&references, &mention.value);
                text.replace_range(range.clone(), &followed.apply_to(&mention.value));
                edited_from = range.start;
            }
        }
        // Code has no empty value that is safe, so a copy waits until its resources are made.
        if !waits && (is_pending || text != config.text) {
            self.result.files.insert(config.path.clone(), text.into());
        }
        Ok(())
    }

    /// With the dotenv gem, each environment's own file can outrank `config/database.yml`.
    fn override_for_rails(
        &mut self,
        config: &Config,
        mention: &Mention,
        wire: &Wire,
    ) -> Result<()> {
        let name = match mention.environment {
            Environment::Development => ".env.development.local",
            Environment::Test => ".env.test.local",
            _ => return Ok(()),
        };
        let vars = self.files.stack(config.app_folder(), &mention.environment);
        let is_open = mention.variable.is_none()
            && mention.url_variable.as_deref() == Some(RAILS_URL)
            && vars.get(RAILS_URL).is_none_or(String::is_empty);
        let file = config.app_folder().join(name);
        if let Some(own) = &wire.own
            && is_open
            && !config.needs_exports
            && self.may_write_or_hide(&file)?
        {
            // Rails takes the adapter's name from the scheme.
            let url = own.address.replacen("mysql://", "mysql2://", 1);
            self.set(&file, RAILS_URL, &url)?;
        }
        Ok(())
    }
}
