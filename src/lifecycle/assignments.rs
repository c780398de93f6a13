//! The variables that the settings ask for: those of resources, of `[files]` and of `[env]`.

use std::path::Path;

use super::engine::Engine;
use super::wires;
use crate::settings::{Field, Gap, Template};
use crate::store::Record;
use crate::wiring::{Assignment, Category, MainCheckout, field_of};
use crate::{Result, Vars, err};

pub(super) struct Assignments<'a> {
    pub engine: &'a Engine,
    pub record: &'a Record,
    /// Absent if there are no resources, and so no templates.
    pub main: Option<&'a MainCheckout>,
}

impl Assignments<'_> {
    /// The variables to set in dotenv files.
    pub fn for_files(&self) -> Result<Vec<Assignment>> {
        let settings = self.engine.settings()?;
        let mut assignments = Vec::new();
        for (name, resource) in wires::resources_to_wire(settings, self.record) {
            let assign = |variable: &str, value: Option<&String>| Assignment {
                variable: variable.into(),
                value: value.cloned(),
                file: resource.file.clone(),
                is_template: false,
            };
            match self.record.made_lease(name) {
                Some(lease) => assignments.extend(
                    lease
                        .env
                        .iter()
                        .map(|(name, value)| assign(name, Some(value))),
                ),
                None => assignments.extend(resource.variable().map(|name| assign(name, None))),
            }
        }
        for (file, variables) in &settings.file_variables {
            for (variable, text) in variables {
                assignments.push(Assignment {
                    variable: variable.clone(),
                    value: self.fill(Some(file), variable, text)?,
                    file: Some(file.clone()),
                    is_template: true,
                });
            }
        }
        Ok(assignments)
    }

    /// The templates of `[env]` whose resources are made, filled in.
    pub fn for_processes(&self) -> Result<Vars> {
        let mut vars = Vars::new();
        for (variable, text) in &self.engine.settings()?.env_templates {
            if let Some(value) = self.fill(None, variable, text)? {
                vars.insert(variable.clone(), value);
            }
        }
        Ok(vars)
    }

    /// A value of `[env]` or `[files]`. Returns `None` while a resource that it names is not made.
    fn fill(&self, file: Option<&Path>, variable: &str, text: &str) -> Result<Option<String>> {
        if !Template::is_one(text) {
            return Ok(Some(text.into()));
        }
        let vars = self.mains_vars(file)?;
        match Template::parse(text).fill(&vars, &|field| self.value_of(field)) {
            Ok(value) => Ok(Some(value)),
            Err(Gap::Field(field)) if self.record.made_lease(field.resource).is_none() => Ok(None),
            Err(Gap::Field(field)) => Err(err!(
                InvalidSettings,
                "{variable} uses {field}, which that resource does not have"
            )
            .hint("docs/wiring.md lists the fields of each type.")),
            Err(Gap::UnsetVariable(name)) => Err(err!(
                InvalidSettings,
                "{variable} uses ${{{name}}}, which is not set"
            )
            .hint("Set it in the main checkout, or write `$${` for a plain `${`.")),
        }
    }

    /// The main checkout's variables as this file sees them, or else as those at the top do.
    fn mains_vars(&self, file: Option<&Path>) -> Result<Vars> {
        let Some(mut main) = self.main.cloned() else {
            return Ok(Vars::new());
        };
        if let Some(file) = file {
            main.load([&file.to_owned()])?;
        }
        Ok(main.vars(file))
    }

    fn value_of(&self, field: Field) -> Option<String> {
        let lease = self.record.made_lease(field.resource)?;
        if let Some(name) = field.name.strip_prefix("env.") {
            return lease.env.get(name).cloned();
        }
        if let Some((service, name)) = field.name.rsplit_once('.') {
            let port = lease.published_port(service)?;
            return field_of(&Category::Port.own(&port.to_string()), name);
        }
        let category = self
            .engine
            .resource_types()
            .category_of(&lease.settings.kind);
        field_of(&category.own(lease.address()?), field.name)
    }
}
