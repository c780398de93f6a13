//! What a database held at one moment, in a form that shows which parts of it have changed since, and
//! which parts of two databases are the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Everything but rows and the positions of sequences.
    pub schema: Part,
    /// By each table's name, as it stands in a statement.
    pub tables: BTreeMap<String, Part>,
    /// Where each stands, as the arguments of `setval`.
    pub sequences: BTreeMap<String, String>,
    /// Present if the parts have the server's counts of writes.
    pub counting: Option<Counting>,
}

/// The schema, or the rows of one table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Part {
    /// A hash that any change alters. `None` if the part has not been read.
    pub fingerprint: Option<String>,
    /// The identity of the part that this one was filled from, if that has another fingerprint.
    pub filled_from: Option<String>,
    /// The number of its file on the server. Emptying or rewriting a table gives it another.
    pub file: u32,
    /// How many rows the server had counted as written, just before the part was read.
    pub writes: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counting {
    /// The number of the database, which a rename keeps.
    pub database: u32,
    /// Counts can be compared only within one era. A crash or a reset of the statistics begins another.
    pub era: String,
    /// When the parts were read, in seconds on the server's clock.
    pub at: f64,
    /// Every transaction with a lower number had ended by then.
    pub horizon: i64,
}

impl Part {
    /// Parts with the same identity have the same content, in whichever databases they are.
    pub fn identity(&self) -> Option<&String> {
        self.filled_from.as_ref().or(self.fingerprint.as_ref())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity().is_some() && self.identity() == other.identity()
    }

    /// Takes a new fingerprint. If that is the earlier one, the part is still what it was filled from.
    pub fn set_fingerprint(&mut self, fingerprint: String, earlier: Option<&Self>) {
        let unchanged =
            earlier.filter(|earlier| earlier.fingerprint.as_ref() == Some(&fingerprint));
        self.filled_from = unchanged.and_then(|earlier| earlier.filled_from.clone());
        self.fingerprint = Some(fingerprint);
    }

    pub fn note_filled_from(&mut self, original: &Self) {
        self.filled_from = original.identity().cloned();
    }
}

impl Contents {
    /// The tables whose rows may differ from those in `other`. `None` if the schemas may differ.
    pub fn tables_unlike(&self, other: &Self) -> Option<BTreeSet<String>> {
        if !self.schema.is_same_as(&other.schema) || !self.tables.keys().eq(other.tables.keys()) {
            return None;
        }
        let pairs = self.tables.iter().zip(other.tables.values());
        let unlike = pairs.filter(|((_, part), theirs)| !part.is_same_as(theirs));
        Some(unlike.map(|((name, _), _)| name.clone()).collect())
    }
}
