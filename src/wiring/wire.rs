//! Decides where each reference leads, and what must change for it to lead to the worktree's own.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::reference::{Reference, Scope, Spelling, Target, references};
use super::shared::Shared;
use super::thing::Thing;
use crate::Vars;
use crate::sys::fs;
use crate::text::regex;

/// A URL of the web that names no port means this one.
const HTTP_PORT: u16 = 80;

/// One resource: what it stands for, and what the worktree has in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wire {
    pub resource: String,
    /// The first is the one that it copies. Where two resources claim a thing, the earlier claim wins.
    pub sources: Vec<Thing>,
    /// `None` until the resource is made.
    pub own: Option<Own>,
}

/// The thing that a resource has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Own {
    pub thing: Thing,
    /// Its URL, path or number.
    pub address: String,
}

/// Where a reference leads.
#[derive(Debug, PartialEq)]
pub enum Lead<'a> {
    /// To the worktree's own.
    Own,
    /// To the thing that this resource stands for.
    Source(&'a Wire),
    /// Into another checkout. This is the same place in the worktree.
    Folder(PathBuf),
    Elsewhere,
}

/// What following the wires does to one value.
#[derive(Debug, Default, PartialEq)]
pub struct Followed {
    /// Where it names the source of a resource that is not made. It must be left out until that is.
    pub withheld: Vec<Range<usize>>,
    /// Parts of the value with their new text, in order.
    pub edits: Vec<(Range<usize>, String)>,
    /// New values for the other variables of a split spelling.
    pub others: Vars,
    /// The places in the worktree that it now names.
    pub paths: Vec<PathBuf>,
}

impl Followed {
    pub fn changes_nothing(&self) -> bool {
        self.withheld.is_empty() && self.edits.is_empty() && self.others.is_empty()
    }

    /// The new value, given the old one.
    pub fn apply_to(&self, value: &str) -> String {
        if !self.withheld.is_empty() {
            return String::new();
        }
        let mut new = value.to_owned();
        for (range, text) in self.edits.iter().rev() {
            new.replace_range(range.clone(), text);
        }
        new
    }
}

/// All the wires of one worktree.
#[derive(Clone, Debug)]
pub struct Wiring {
    pub wires: Vec<Wire>,
    pub project: PathBuf,
    pub worktree: PathBuf,
    /// Other worktrees whose paths follow too: the one that the call comes from, or this one's former place.
    pub other_checkouts: Vec<PathBuf>,
    pub shared: Shared,
}

impl Wiring {
    pub fn scope<'a>(&'a self, vars: &'a Vars, folder: &'a Path) -> Scope<'a> {
        Scope {
            vars,
            project: &self.project,
            folder,
            checkouts: &self.other_checkouts,
        }
    }

    /// Makes the things of another worktree follow too, each to this one's resource of the same name.
    pub fn also_follow(&mut self, their_wires: &[Wire], their_path: &Path) {
        for wire in &mut self.wires {
            let theirs = their_wires
                .iter()
                .filter(|other| other.resource == wire.resource);
            for own in theirs.filter_map(|other| other.own.as_ref()) {
                if !wire.sources.contains(&own.thing) {
                    wire.sources.push(own.thing.clone());
                }
            }
        }
        if their_path != self.worktree {
            self.other_checkouts.push(their_path.into());
        }
    }

    /// The references in a value, with the value as a whole first if a wire knows it by its text.
    pub fn references(&self, variable: &str, value: &str, scope: &Scope) -> Vec<Reference> {
        if value.contains("://") {
            let whole = Thing::text(value);
            if self.wires.iter().any(|wire| wire.sources.contains(&whole)) {
                return vec![Reference::new(whole, 0..value.len(), Spelling::Whole)];
            }
        }
        references(variable, value, scope)
    }

    pub fn lead(&self, reference: &Reference) -> Lead<'_> {
        let thing = &reference.thing;
        let mut owned = self.wires.iter().filter_map(|wire| wire.own.as_ref());
        if owned.any(|own| own.thing.is(thing)) {
            return Lead::Own;
        }
        let claims = self.wires.iter().filter_map(|wire| {
            let rank = wire.sources.iter().position(|source| source.is(thing))?;
            Some((rank, wire))
        });
        match (claims.min_by_key(|(rank, _)| *rank), thing) {
            (Some((_, wire)), _) if !self.finds_it_anyway(reference, wire) => Lead::Source(wire),
            (_, Thing::Sqlite(_)) if reference.spelling == Spelling::RelativePath => Lead::Own,
            (_, Thing::Path(path)) => self.lead_of_path(path),
            _ if self.is_on_own_port(thing) => Lead::Own,
            _ => Lead::Elsewhere,
        }
    }

    /// Whether a database lies on a server that has a port of the worktree's, as one in its own container does.
    fn is_on_own_port(&self, thing: &Thing) -> bool {
        let mut owned = self.wires.iter().filter_map(|wire| wire.own.as_ref());
        let port = thing.local_port().map(Thing::Port);
        port.is_some_and(|port| owned.any(|own| own.thing == port))
    }

    /// The edit that makes a URL name the worktree's port, where it leaves the main checkout's to the driver.
    fn add_port(&self, reference: &Reference, value: &str) -> Option<(Range<usize>, String)> {
        if reference.spelling != Spelling::Url || reference.connection.port.is_some() {
            return None;
        }
        let own = self.port_in_place_of(reference.thing.local_port()?)?;
        let end = reference.range.start + super::url::end_of_host(&value[reference.range.clone()])?;
        Some((end..end, format!(":{own}")))
    }

    fn port_in_place_of(&self, source: u16) -> Option<&String> {
        let wire = self
            .wires
            .iter()
            .find(|wire| wire.sources.contains(&Thing::Port(source)))?;
        Some(&wire.own.as_ref()?.address)
    }

    /// A relative path never reaches the main checkout, and is right as it is unless the copy lies elsewhere.
    fn finds_it_anyway(&self, reference: &Reference, wire: &Wire) -> bool {
        let lies_elsewhere = |own: &Own| !Path::new(&own.address).starts_with(&self.worktree);
        reference.spelling == Spelling::RelativePath
            && !wire.own.as_ref().is_some_and(lies_elsewhere)
    }

    fn lead_of_path(&self, path: &Path) -> Lead<'_> {
        if path.starts_with(&self.worktree) {
            return Lead::Own;
        }
        let mut checkouts = self.other_checkouts.iter().chain([&self.project]);
        match checkouts.find_map(|checkout| path.strip_prefix(checkout).ok()) {
            // The repository is one for all.
            Some(inside) if inside.iter().any(fs::is_metadata) => Lead::Own,
            Some(inside) => Lead::Folder(self.worktree.join(inside).components().collect()),
            None => Lead::Elsewhere,
        }
    }

    /// Whether a value names something of the worktree's own resources.
    pub fn leads_home(&self, variable: &str, value: &str, scope: &Scope) -> bool {
        let is_a_resource = |reference: &Reference| match &reference.thing {
            Thing::Path(_) => false,
            Thing::Sqlite(_) if reference.spelling == Spelling::RelativePath => self
                .wires
                .iter()
                .any(|wire| wire.sources.contains(&reference.thing)),
            _ => true,
        };
        let found = self.references(variable, value, scope);
        found
            .iter()
            .any(|reference| is_a_resource(reference) && self.lead(reference) == Lead::Own)
    }

    /// What must change in a variable's value.
    pub fn follow(&self, variable: &str, value: &str, scope: &Scope) -> Followed {
        if self.shared.has_variable(variable) {
            return Followed::default();
        }
        let mut followed = self.follow_references(&self.references(variable, value, scope), value);
        if let Some(own) = self.port_in_place_of(HTTP_PORT) {
            let origins = regex(r"\b(http://(?:localhost|127\.0\.0\.1))(?:$|[/,\s])");
            let ends = origins
                .captures_iter(value)
                .filter_map(|origin| Some(origin.get(1)?.end()));
            followed
                .edits
                .extend(ends.map(|end| (end..end, format!(":{own}"))));
            followed.edits.sort_by_key(|(range, _)| range.start);
        }
        followed
    }

    pub fn follow_references(&self, references: &[Reference], value: &str) -> Followed {
        let mut followed = Followed::default();
        let mut settled: Vec<Range<usize>> = Vec::new();
        for reference in references {
            let range = &reference.range;
            if settled
                .iter()
                .any(|done| done.start < range.end && range.start < done.end)
            {
                continue;
            }
            let respelled = match self.lead(reference) {
                Lead::Source(Wire { own: Some(own), .. }) => {
                    let target = Target {
                        thing: &own.thing,
                        address: &own.address,
                    };
                    reference.respell(value, target)
                }
                Lead::Source(_) => {
                    followed.withheld.push(range.clone());
                    continue;
                }
                Lead::Folder(path) if !self.shared.has_thing(&reference.thing, &self.project) => {
                    followed.paths.push(path.clone());
                    reference.respell(
                        value,
                        Target {
                            thing: &Thing::Path(path),
                            address: "",
                        },
                    )
                }
                Lead::Elsewhere => {
                    followed.edits.extend(self.add_port(reference, value));
                    continue;
                }
                Lead::Own | Lead::Folder(_) => continue,
            };
            settled.push(range.clone());
            followed
                .edits
                .extend(narrowed(value, range.clone(), &respelled.text));
            followed.others.extend(respelled.others);
        }
        followed.edits.sort_by_key(|(range, _)| range.start);
        followed
    }
}

/// The smallest edit that puts `new` in place of a range. What it leaves alone keeps its quotes,
/// escapes and variables. `None` if there is no difference.
fn narrowed(value: &str, range: Range<usize>, new: &str) -> Option<(Range<usize>, String)> {
    fn shared_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b)
            .take_while(|(a, b)| a == b)
            .map(|(c, _)| c.len_utf8())
            .sum()
    }
    let old = &value[range.clone()];
    let start = shared_length(old.chars(), new.chars());
    let end = shared_length(old[start..].chars().rev(), new[start..].chars().rev());
    (old != new).then(|| {
        (
            range.start + start..range.end - end,
            new[start..new.len() - end].into(),
        )
    })
}
