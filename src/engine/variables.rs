//! Keeps a worktree's dotenv files pointing at its own resources, and never at the main checkout's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Operation;
use crate::Result;
use crate::model::{Checkout, Vars};
use crate::populate::dotenv;
use crate::provider::write_under_seal;
use crate::store::{Lease, Record};

/// Dotenv files, each with what [`dotenv::governed`] says of it.
type Governed = BTreeMap<PathBuf, Vars>;

impl Operation<'_> {
    /// A create hook may have copied the main checkout's dotenv files itself. Returns those.
    pub(super) fn withhold_from_hooks_dotenv(
        &self,
        checkout: &Checkout,
        added: &[PathBuf],
        variables: &BTreeSet<String>,
    ) -> Result<Vec<PathBuf>> {
        if variables.is_empty() {
            return Ok(Vec::new());
        }
        let files = self.ignored_at_top(checkout, added, variables)?;
        self.withhold(checkout, &files)
            .map(|()| files.into_keys().collect())
    }

    /// Takes the values of resources that are gone out of a restored worktree's files.
    pub(super) fn clear_dotenv(&self) -> Result<()> {
        let Record {
            checkout,
            placed,
            resource_variables,
            ..
        } = self.record();
        self.withhold(
            &checkout,
            &self.governed(&checkout, placed, &resource_variables)?,
        )
    }

    fn withhold(&self, checkout: &Checkout, files: &Governed) -> Result<()> {
        files.iter().try_for_each(|(name, governed)| {
            write_under_seal(
                checkout,
                name,
                |file| dotenv::copy_without(file, file, governed.keys()),
                &self.cx,
            )
        })
    }

    /// Gives the resources' variables a file, if version control ignores one.
    pub(super) fn start_dotenv(&self) -> Result<()> {
        let record = self.record();
        let (vars, root) = (record.resource_env(), &record.checkout.path);
        if vars.is_empty() {
            return Ok(());
        }
        self.write_dotenv()?;
        let names = dotenv::FILES.map(PathBuf::from);
        let placed = self.record().placed;
        if !names
            .iter()
            .any(|name| placed.contains(name) && root.join(name).is_file())
        {
            let ignored = self.provider.ignored(&record.checkout, &names, &self.cx)?;
            match names.into_iter().find(|name| ignored.contains(name) && !root.join(name).is_dir()) {
                Some(name) => {
                    write_under_seal(&record.checkout, &name, |file| dotenv::write(file, &vars), &self.cx)?;
                    self.journal.note(|record| record.placed.push(name));
                }
                None => self.cx.note("Version control ignores neither .env nor .env.local, so none is written. `ramet env` and `ramet exec` give the variables."),
            }
        }
        self.warn_of_shared_data(&self.record())
    }

    /// Puts the resources' values into the untracked dotenv files that are there.
    pub(super) fn write_dotenv(&self) -> Result<()> {
        let record = self.record();
        let (checkout, vars) = (&record.checkout, record.resource_env());
        if vars.is_empty() {
            return Ok(());
        }
        let variables: BTreeSet<String> = vars.keys().cloned().collect();
        let placed = self.governed(checkout, record.placed.clone(), &variables)?;
        let others = self.ignored_at_top(checkout, &record.placed, &variables)?;
        for (name, governed) in placed.iter().chain(&others) {
            let values = governed
                .iter()
                .map(|(name, source)| (name.clone(), vars[source].clone()))
                .collect();
            write_under_seal(
                checkout,
                name,
                |file| dotenv::write(file, &values),
                &self.cx,
            )?;
        }
        self.journal.note(|record| {
            record.placed.extend(others.into_keys());
            record.resource_variables.extend(variables);
        });
        Ok(())
    }

    /// A dotenv file that could reach a commit is never edited, and a program may read only that one.
    fn warn_of_shared_data(&self, record: &Record) -> Result<()> {
        let holds_data = |lease: &&Lease| {
            self.engine
                .resource_type(&lease.settings.kind)
                .is_ok_and(|kind| kind.data(lease).is_some())
        };
        let variables = record
            .resources
            .iter()
            .filter(holds_data)
            .flat_map(|lease| lease.env.keys().cloned());
        let (checkout, variables) = (&record.checkout, variables.collect());
        for (file, governed) in self.governed(
            checkout,
            others_at_top(checkout, &record.placed)?,
            &variables,
        )? {
            let set_there = dotenv::names_in(&checkout.path.join(&file))?;
            for variable in governed
                .keys()
                .filter(|variable| set_there.contains(*variable))
            {
                let (file, name) = (file.display(), &checkout.name);
                self.cx.warn(format!(
                    "{file} is not ignored, and its {variable} is still the shared one. Start a program that reads only {file} with `ramet exec {name} --`"
                ));
            }
        }
        Ok(())
    }

    /// Those of the worktree's files that these variables bear on.
    fn governed(
        &self,
        checkout: &Checkout,
        names: Vec<PathBuf>,
        variables: &BTreeSet<String>,
    ) -> Result<Governed> {
        let mut files = Governed::new();
        for name in names {
            let governed = dotenv::governed(&checkout.project, &name, variables, &self.cx)?;
            if !governed.is_empty() && checkout.path.join(&name).is_file() {
                files.insert(name, governed);
            }
        }
        Ok(files)
    }

    /// The same among the files at its top that version control ignores, besides the `known` ones.
    fn ignored_at_top(
        &self,
        checkout: &Checkout,
        known: &[PathBuf],
        variables: &BTreeSet<String>,
    ) -> Result<Governed> {
        let mut files = self.governed(checkout, others_at_top(checkout, known)?, variables)?;
        let ignored =
            self.provider
                .ignored(checkout, &Vec::from_iter(files.keys().cloned()), &self.cx)?;
        files.retain(|name, _| ignored.contains(name));
        Ok(files)
    }
}

fn others_at_top(checkout: &Checkout, known: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(dotenv::at_top(&checkout.path)?
        .into_iter()
        .filter(|name| !known.contains(name))
        .collect())
}
