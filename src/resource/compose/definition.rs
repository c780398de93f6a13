//! Keeps a worktree's stack in line with its Compose files.

use std::collections::btree_map::Entry;

use super::docker::{Docker, Endpoint};
use super::environment::Environment;
use super::files::{ComposeFiles, FILES_VARIABLE, NAME_VARIABLE};
use super::model::Model;
use super::overrides;
use super::ports::{self, Originals};
use super::stack::{LINK, SUBNETS, Stack};
use crate::resource::{Generated, Lease, Site, failed};
use crate::{Result, Vars, text};

/// A worktree's Compose files as they are now.
pub struct Definition {
    pub files: ComposeFiles,
    /// The name and the text of each file that Compose may read.
    pub texts: Vec<(String, String)>,
    /// With the variables of a process in the worktree.
    pub docker: Docker,
}

impl Definition {
    pub fn read(endpoint: &Endpoint, lease: &Lease, site: &Site) -> Result<Self> {
        let mut files = ComposeFiles::require(&site.checkout.path, &lease.settings)?;
        if !lease.made
            && let Some(main) = ComposeFiles::find(&site.checkout.project, &lease.settings)?
        {
            files.inherit_override(&main, site.is_ignored)?;
        }
        let cx = (site.worktree_context)().with_var(NAME_VARIABLE, &lease.id);
        Ok(Self {
            texts: files.texts(),
            files,
            docker: Docker::new(endpoint, &cx),
        })
    }

    /// The variables that Compose fills in.
    fn vars(&self) -> Vars {
        let mut vars = self.files.dotenv.clone();
        vars.extend(self.docker.cx.text_vars());
        vars
    }

    /// The stack with the main checkout's port numbers, whether or not the files are wired yet.
    pub fn model(&self, lease: &Lease, site: &Site) -> Result<Model> {
        let unwired = Originals::of(lease, site).in_vars(&self.vars());
        self.files.model(&self.docker, &unwired)
    }

    /// A hash of all that decides the model. Asking Compose for that takes longer than most starts.
    pub fn inputs(&self, lease: &Lease, site: &Site) -> String {
        let is_ramets =
            |line: &&str| line.starts_with(NAME_VARIABLE) || line.starts_with(FILES_VARIABLE);
        let lines = self.texts.iter().flat_map(|(_, text)| text.lines());
        let lines: Vec<&str> = lines
            .filter(|line| !line.is_empty() && !is_ramets(line))
            .collect();
        let text = lines.join("\n");
        let mut vars = self.vars();
        vars.retain(|name, _| !name.starts_with("COMPOSE_") && name != "_" && text.contains(name));
        let all = format!("{:?} {text} {vars:?}", site.checkout.path);
        text::short_hash(Originals::of(lease, site).restore(&all))
    }

    /// Gives the stack a model, with the ports and subnets that this needs.
    pub fn apply(
        &self,
        model: Model,
        stack: &mut Stack,
        lease: &mut Lease,
        site: &Site,
    ) -> Result<()> {
        check(&model, &stack.shared)?;
        stack.set_model(model);
        let held = if lease.made {
            ports::own_ports(lease)
        } else {
            Default::default()
        };
        ports::claim(stack, held, lease, site)?;

        let bridges = stack
            .model
            .networks
            .iter()
            .filter(|(_, network)| network.is_bridge());
        let mut networks: Vec<String> = bridges.map(|(key, _)| key.clone()).collect();
        networks.extend(stack.is_linked().then(|| LINK.into()));
        for key in networks {
            if let Entry::Vacant(unnumbered) = stack.subnets.entry(key) {
                unnumbered.insert(SUBNETS.reserve(None, lease, site.cx)?);
            }
        }
        stack.inputs = self.inputs(lease, site);
        stack.save(lease, site)
    }

    /// The variables that lead Compose to the stack. They outrank its files, so the `.env` must not keep others.
    pub fn variables(&self, lease: &Lease, site: &Site) -> Result<Vars> {
        let mut vars = Vars::from([(NAME_VARIABLE.into(), lease.id.clone())]);
        vars.extend(self.files.list().map(|list| (FILES_VARIABLE.into(), list)));
        let is_set = |name: &&String| {
            self.files
                .dotenv
                .get(*name)
                .is_some_and(|value| !value.is_empty())
        };
        let in_the_way = vars.keys().find(is_set);
        let dotenv = self.files.path_of(".env");
        let is_exported = lease.settings.file.is_none();
        if (is_exported && in_the_way.is_none()) || (site.is_ignored)(&dotenv)? {
            return Ok(vars);
        }
        let Some(variable) = in_the_way else {
            return Ok(Vars::new());
        };
        let hint = if variable == NAME_VARIABLE {
            "Put the name into the Compose file instead, as `name:`."
        } else {
            "List the files under `include:` in the Compose file instead."
        };
        Err(failed(format!(
            "{} sets {variable} and is not ignored, so a plain `docker compose` in a worktree would act on the main stack",
            dotenv.display()
        ))
        .hint(hint))
    }

    /// Ramet's part, as the last document for Compose.
    pub fn ramets_part(&self, stack: &Stack, lease: &Lease, site: &Site) -> String {
        let is_yaml = |name: &String| name.ends_with(".yml") || name.ends_with(".yaml");
        let yaml = self.texts.iter().filter(|(name, _)| is_yaml(name));
        let written: String = yaml.map(|(_, text)| text.as_str()).collect();
        overrides::whole(&Environment {
            stack,
            lease,
            site,
            written: &written,
            dotenv: &self.files.dotenv,
        })
    }

    pub fn generate(&self, stack: &Stack, lease: &Lease, site: &Site) -> Result<Vec<Generated>> {
        let whole = self.ramets_part(stack, lease, site);
        self.files
            .generate(&whole, &overrides::names(stack), site.is_ignored)
    }
}

/// Fails for a stack of which there cannot be two.
fn check(model: &Model, shared: &[String]) -> Result<()> {
    if let Some(unknown) = shared
        .iter()
        .find(|name| !model.services.contains_key(*name))
    {
        let known = Vec::from_iter(model.services.keys().map(String::as_str)).join(", ");
        return Err(failed(format!(
            "`shared` names {unknown:?}, which is no service of the stack"
        ))
        .hint(format!("Its services are: {known}.")));
    }
    for (name, service) in model
        .services
        .iter()
        .filter(|(name, _)| !shared.contains(name))
    {
        if let Some(host) = shared.iter().find(|other| service.lives_in(other)) {
            return Err(failed(format!(
                "the service {name} has the network or the volumes of {host}, which is shared"
            ))
            .hint(format!("Add {name:?} to `shared`, or take {host:?} out.")));
        }
        let mut attachments = service.networks.values().flatten();
        if let Some(address) = attachments.find_map(|attachment| attachment.ipv4_address.as_ref()) {
            return Err(failed(format!(
                "the service {name} has the fixed address {address}, which only one stack can have"
            ))
            .hint("Have the others reach it by its name, and delete `ipv4_address`."));
        }
    }
    Ok(())
}
