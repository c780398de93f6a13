//! Lists whatever still leads from a worktree to the main checkout's or a sibling's databases, ports
//! or folders.

mod advice;
mod processes;
mod shortcuts;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use self::processes::{Clients, Session};
use super::code::{Config, Mention, Written};
use super::dotenv::{Environment, Role};
use super::exports::{Exports, inherited_references};
use super::files::{File, Files};

use super::layers::{environments_of, is_outranked};
use super::reference::{Reference, Spelling, references};
use super::source::MainCheckout;
use super::state::WiringState;
use super::thing::Thing;
use super::variable::VariableName;
use super::wire::{Lead, Wire, Wiring};
use crate::sys::fs;
use crate::{Audit, Leak, Place, Vars};

/// Whose a thing is that is not the worktree's own.
#[derive(Debug)]
enum Owner<'a> {
    /// The main checkout's, although this resource stands for it.
    Declared(&'a Wire),
    /// The main checkout's, and no resource stands for it.
    Main,
    Sibling(String),
}

/// Something that a resource uses together with the main checkout.
#[derive(Clone, Debug)]
pub struct Share {
    /// The file of the worktree, and the line there, that says so.
    pub file: PathBuf,
    pub line: usize,
    /// What it is, such as `external volume`.
    pub kind: &'static str,
    /// An entry of `worktree.shared` with this text says that it is shared on purpose.
    pub name: String,
    /// The change that ends it. `None` if the resource's own settings ask for it.
    pub fix: Option<String>,
}

/// What the main checkout's dotenv files name.
#[derive(Default)]
struct MainsThings {
    /// Its databases, and the ports that it listens on.
    used: Vec<Thing>,
    /// Those that a variable in `worktree.shared` names.
    shared: Vec<Thing>,
}

pub struct Auditor<'a> {
    /// The worktree's name.
    pub name: &'a str,
    pub wiring: &'a Wiring,
    pub state: &'a WiringState,
    /// The worktree's dotenv files.
    pub files: &'a Files,
    /// The files and folders that ramet has put there.
    pub placed: &'a BTreeSet<PathBuf>,
    /// What ramet exports to its processes.
    pub exports: &'a Exports,
    /// The other worktree that has made this thing, if one has.
    pub sibling_with: &'a dyn Fn(&Thing) -> Option<String>,
    mains: OnceCell<MainsThings>,
    /// Each variable that only an export gives, with the resource and the thing that it keeps away.
    exported: BTreeMap<String, (&'a Wire, Thing)>,
    audit: Audit,
}

impl<'a> Auditor<'a> {
    pub fn new(
        name: &'a str,
        wiring: &'a Wiring,
        state: &'a WiringState,
        files: &'a Files,
        placed: &'a BTreeSet<PathBuf>,
        exports: &'a Exports,
        sibling_with: &'a dyn Fn(&Thing) -> Option<String>,
    ) -> Self {
        Self {
            name,
            wiring,
            state,
            files,
            placed,
            exports,
            sibling_with,
            mains: OnceCell::new(),
            exported: BTreeMap::new(),
            audit: Audit::default(),
        }
    }

    pub fn finish(self) -> Audit {
        Audit {
            exported: self.exported.into_keys().collect(),
            ..self.audit
        }
    }

    pub fn add_share(&mut self, share: Share) {
        let Share {
            file,
            line,
            kind,
            name,
            fix,
        } = share;
        let is_on_purpose = fix.is_none() || self.wiring.shared.has_variable(&name);
        let leak = Leak {
            place: Place::File {
                file,
                line,
                variable: None,
            },
            target: crate::text::printable(&format!("{kind} {name}")),
            sibling: None,
            resource: None,
            fix: fix.unwrap_or_default(),
        };
        if is_on_purpose {
            self.audit.shared.push(leak);
        } else {
            self.audit.findings.push(leak);
        }
    }

    pub fn check_files(&mut self) {
        for file in self.files.iter() {
            self.check_dotenv(file);
        }
        let is_configuration =
            |path: &&PathBuf| !Role::fits(fs::bytes_of(path)) && self.files.get(path).is_none();
        let paths: Vec<&PathBuf> = self
            .state
            .files
            .union(&self.state.other_copies)
            .filter(is_configuration)
            .collect();
        for config in paths
            .into_iter()
            .filter_map(|path| Config::read(&self.wiring.worktree, path))
        {
            self.check_configuration(&config);
        }
        self.check_linked_databases();
        self.check_cached_settings();
    }

    fn check_dotenv(&mut self, file: &'a File) {
        let worktree = &self.wiring.worktree;
        let full_path = worktree.join(&file.path);
        let is_an_alias = full_path.is_symlink() && fs::resolve(&full_path).starts_with(worktree);
        if is_an_alias || environments_of(file).is_empty() {
            return;
        }
        let vars = self.files.around(file);
        let scope = self.wiring.scope(&vars, file.folder());
        for (assignment, value) in file.entries() {
            let variable = &assignment.name;
            let is_the_last = file.vars.get(variable) == Some(&value.text);
            if !is_the_last {
                continue;
            }
            let found = self.wiring.references(variable, &value.text, &scope);
            let Some((reference, owner)) = self.first_foreign(&found, variable) else {
                continue;
            };
            if !is_outranked(self.files, file, variable) {
                let place = Place::File {
                    file: file.path.clone(),
                    line: assignment.line,
                    variable: Some(variable.clone()),
                };
                let fix = self.fix_for_dotenv(file, variable, &value.text, reference, &owner);
                self.report(place, &reference.thing, owner, fix);
            }
        }
    }

    fn check_configuration(&mut self, config: &Config) {
        let from_files = |environment: &Environment| match config.needs_exports {
            true => Vars::new(),
            false => self.files.stack(config.app_folder(), environment),
        };
        let with_exports = |environment: &Environment| {
            let mut vars = from_files(environment);
            vars.extend(self.exports.set.clone());
            vars
        };
        let mut mentions = Vec::new();
        for mention in config.mentions(&self.wiring.worktree, &with_exports) {
            if overrider(&mention, &with_exports).is_none() {
                mentions.push(mention);
            }
        }
        if config.needs_exports || !self.state.overrides.is_empty() {
            for mention in config.mentions(&self.wiring.worktree, &from_files) {
                if let Lead::Source(wire) = self.wiring.lead(&mention.reference)
                    && overrider(&mention, &from_files).is_none()
                    && let Some(variable) = overrider(&mention, &with_exports)
                {
                    self.exported
                        .insert(variable.clone(), (wire, mention.reference.thing.clone()));
                }
            }
        }

        let mut reported_line = 0;
        for mention in mentions {
            let thing = &mention.reference.thing;
            let owner = match self.wiring.lead(&mention.reference) {
                Lead::Source(wire) => Some(Owner::Declared(wire)),
                Lead::Own | Lead::Folder(_) => None,
                // The main checkout has the same code, and so uses what that names.
                Lead::Elsewhere => {
                    let is_chosen_port =
                        mention.listens && !matches!(mention.written, Written::Default(_));
                    let is_local_data = thing.server().is_some() && thing.is_on_this_machine();
                    let is_mains = is_chosen_port || is_local_data || self.main_uses(thing);
                    (self.sibling_with)(thing)
                        .map(Owner::Sibling)
                        .or(is_mains.then_some(Owner::Main))
                }
            };
            if let Some(owner) = owner
                && mention.line != reported_line
            {
                reported_line = mention.line;
                let place = Place::File {
                    file: config.path.clone(),
                    line: mention.line,
                    variable: mention.variable.clone(),
                };
                let fix = self.fix_for_code(config, &mention, &owner);
                self.report(place, thing, owner, fix);
            }
        }
    }

    /// Checks the variables that a process would get if the caller started it without ramet.
    pub fn check_inherited(&mut self, inherited: &Vars) {
        for (variable, value) in inherited {
            let mut found =
                inherited_references(self.wiring, self.files, variable, value, inherited);
            if variable == "VIRTUAL_ENV" {
                found.push(Reference::new(
                    Thing::Path(value.into()),
                    0..value.len(),
                    Spelling::AbsolutePath,
                ));
            }
            if let Some((reference, owner)) = self.first_foreign(&found, variable) {
                let place = Place::Inherited {
                    variable: variable.clone(),
                };
                let fix = self.fix_for_inherited(variable);
                self.report(place, &reference.thing, owner, fix);
            }
        }
    }

    /// Checks that a process in the worktree has the variables which no file can give it. Without a
    /// `pid`, that is the caller. Call it after [`Auditor::check_files`].
    pub fn check_exported(&mut self, pid: Option<u32>, has_variable: impl Fn(&str) -> bool) {
        for (variable, (wire, thing)) in self.exported.clone() {
            if !has_variable(&variable) {
                let fix = match pid {
                    Some(pid) => self.fix_for_connection(pid),
                    None => self.fix_for_unexported(),
                };
                self.report(
                    Place::Unexported { variable, pid },
                    &thing,
                    Owner::Declared(wire),
                    fix,
                );
            }
        }
    }

    fn first_foreign<'r>(
        &self,
        found: &'r [Reference],
        variable: &str,
    ) -> Option<(&'r Reference, Owner<'a>)> {
        found
            .iter()
            .find_map(|reference| Some((reference, self.owner_of(reference, variable)?)))
    }

    fn owner_of(&self, reference: &Reference, variable: &str) -> Option<Owner<'a>> {
        let thing = &reference.thing;
        let sibling = || (self.sibling_with)(thing).map(Owner::Sibling);
        match self.wiring.lead(reference) {
            Lead::Own => None,
            Lead::Source(_) if reference.spelling == Spelling::RelativePath => None,
            Lead::Source(wire) => sibling().or(Some(Owner::Declared(wire))),
            Lead::Folder(_) => sibling().or(Some(Owner::Main)),
            Lead::Elsewhere => {
                let is_mains = || matters(reference, variable) && self.main_uses(thing);
                sibling().or_else(|| is_mains().then_some(Owner::Main))
            }
        }
    }

    fn main_uses(&self, thing: &Thing) -> bool {
        self.mains().used.iter().any(|used| used.is(thing))
    }

    /// Read only if some reference leads elsewhere. A file that cannot be read names nothing.
    fn mains(&self) -> &MainsThings {
        self.mains.get_or_init(|| {
            let mut things = MainsThings::default();
            let Ok(mut main) = MainCheckout::open(&self.wiring.project, Vars::new()) else {
                return things;
            };
            let _ = main.load(&self.state.files);
            for file in main
                .files
                .iter()
                .filter(|file| !environments_of(file).is_empty())
            {
                let vars = main.files.around(file);
                let scope = self.wiring.scope(&vars, file.folder());
                for (variable, value) in &file.vars {
                    for reference in references(variable, value, &scope) {
                        if self.wiring.shared.has_variable(variable) {
                            things.shared.push(reference.thing.clone());
                        }
                        if is_in_use(&reference, variable) {
                            things.used.push(reference.thing);
                        }
                    }
                }
            }
            things
        })
    }

    fn report(&mut self, place: Place, thing: &Thing, owner: Owner, fix: String) {
        let shared = &self.wiring.shared;
        let is_named = match &place {
            Place::File { file, variable, .. } => {
                shared.has_file(file)
                    || variable
                        .as_ref()
                        .is_some_and(|name| shared.has_variable(name))
            }
            Place::Inherited { variable } | Place::Unexported { variable, .. } => {
                shared.has_variable(variable)
            }
            Place::Link { file } => shared.has_file(file),
            Place::Connection { .. } => false,
        };
        // A variable that is shared makes its thing shared, unless a resource stands for that.
        let may_follow_from_a_variable =
            matches!(owner, Owner::Main) || matches!(place, Place::Connection { .. });
        let is_on_purpose = is_named
            || shared.has_thing(thing, &self.wiring.project)
            || (may_follow_from_a_variable
                && !shared.0.is_empty()
                && self.mains().shared.iter().any(|other| other.is(thing)));
        let (sibling, resource) = match owner {
            Owner::Declared(wire) => (None, Some(wire.resource.clone())),
            Owner::Sibling(name) => (Some(name), None),
            Owner::Main => (None, None),
        };
        let leak = Leak {
            place,
            target: crate::text::printable(&thing.to_string()),
            sibling,
            resource,
            fix: crate::text::mask_passwords(&fix),
        };
        let list = if is_on_purpose {
            &mut self.audit.shared
        } else {
            &mut self.audit.findings
        };
        if !list
            .iter()
            .any(|known| known.place == leak.place && known.target == leak.target)
        {
            list.push(leak);
        }
    }

    fn is_placed(&self, path: &Path) -> bool {
        fs::is_within(path, self.placed)
    }
}

/// The variable that is set, and that the code prefers to a mention's literal.
fn overrider<'a>(mention: &'a Mention, vars: &dyn Fn(&Environment) -> Vars) -> Option<&'a String> {
    let mut candidates = mention
        .variable
        .iter()
        .chain(mention.outranking_url_variable())
        .peekable();
    candidates.peek()?;
    let vars = vars(&mention.environment.or_development());
    candidates.find(|name| vars.get(*name).is_some_and(|value| !value.is_empty()))
}

/// Whether sharing this could matter at all. A database on another machine does only if the application
/// works on it. A host without a dot is a container, of which each worktree can have its own.
pub fn matters(reference: &Reference, variable: &str) -> bool {
    match (
        &reference.thing,
        reference
            .thing
            .server()
            .and_then(|server| server.host.as_ref()),
    ) {
        _ if reference.is_doubtful => false,
        (Thing::Path(_) | Thing::Text(_), _) => false,
        (_, Some(host)) => {
            host.contains('.')
                && VariableName::parse(variable).is_some_and(|name| name.is_primary())
        }
        (_, None) => true,
    }
}

/// Whether a checkout with this variable uses the thing itself. Most ports in its files are other programs'.
pub fn is_in_use(reference: &Reference, variable: &str) -> bool {
    match reference.thing {
        Thing::Port(port) => {
            let is_own = |name: VariableName| name.is_listener() || name.is_own_address();
            port != 0 && VariableName::parse(variable).is_some_and(is_own)
        }
        _ => matters(reference, variable),
    }
}
