//! What a variable's name says about its value.

use super::spellings::{
    ADDRESS_WORDS, BACKEND_WORDS, DATABASE_WORDS, ENVIRONMENT_WORDS, GLUED_PREFIXES,
    LISTENER_WORDS, PRIMARY_WORDS, Part, Store, is_among, part_named, store_in,
};

/// A name such as `TEST_DB_HOST`, taken apart: the part is the host, and the stem is `TEST DB`.
#[derive(Debug)]
pub struct VariableName<'a> {
    pub part: Part,
    /// The word that names the part.
    last_word: &'a str,
    stem: Vec<&'a str>,
}

/// How closely two variables belong together. The closest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kinship {
    /// `DB_NAME` and `DB_HOST`.
    SameStem,
    /// `TEST_DB_NAME` and `DB_HOST`.
    SameButForEnvironment,
    /// `POSTGRES_DB` and `DB_HOST`.
    BothAboutTheDatabase,
}

impl<'a> VariableName<'a> {
    /// `None` if the name speaks of no part of a connection.
    pub fn parse(name: &'a str) -> Option<Self> {
        let mut stem: Vec<&str> = name.split('_').filter(|word| !word.is_empty()).collect();
        let last = stem
            .iter()
            .rposition(|word| !is_among(word, ENVIRONMENT_WORDS))?;
        let word = stem.remove(last);
        if let Some(part) = part_named(word) {
            return Some(Self {
                part,
                last_word: word,
                stem,
            });
        }
        let (prefix, part) = GLUED_PREFIXES.iter().find_map(|prefix| {
            let (start, rest) = word.split_at_checked(prefix.len())?;
            let part = part_named(rest)?;
            start.eq_ignore_ascii_case(prefix).then_some((start, part))
        })?;
        stem.insert(last, prefix);
        Some(Self {
            part,
            last_word: &word[prefix.len()..],
            stem,
        })
    }

    /// The store that the name itself speaks of.
    pub fn store(&self) -> Option<Store> {
        self.stem.iter().find_map(|word| store_in(word))
    }

    /// Whether this could hold a database's name, as `DB_NAME`, `POSTGRES_DB` and `TEST_DATABASE` do.
    pub fn names_a_database(&self) -> bool {
        if self.part != Part::Name {
            return false;
        }
        if self.last_word.eq_ignore_ascii_case("name") {
            // In `APP_NAME` and `DB_TABLE_NAME`, the name is that of something else.
            return self.core().next_back().is_some_and(is_database_word);
        }
        let is_just_a_word = self.is_bare() && !self.last_word.eq_ignore_ascii_case("dbname");
        !is_just_a_word
    }

    /// Whether the application itself listens on this port.
    pub fn is_listener(&self) -> bool {
        let has = |words: &[&str]| self.stem.iter().any(|word| is_among(word, words));
        // `VITE_API_PORT` tells the browser where another program listens.
        let is_for_the_browser = has(&["vite"]) && has(&["api", "backend"]);
        let is_about_the_app = self.stem.iter().all(|word| is_among(word, LISTENER_WORDS));
        self.part == Part::Port && is_about_the_app && !is_for_the_browser
    }

    /// Whether this is the URL of the application or of a backend for it, as `BASE_URL` and `VITE_API_URL`
    /// are. `OLLAMA_BASE_URL` is that of another program.
    pub fn is_an_address(&self) -> bool {
        let is_about_the_app =
            |word: &&str| is_among(word, LISTENER_WORDS) || is_among(word, ADDRESS_WORDS);
        self.part == Part::Url && !self.is_bare() && self.stem.iter().all(is_about_the_app)
    }

    /// Whether this project must be what answers at that URL. A backend may be another project's.
    pub fn is_own_address(&self) -> bool {
        self.is_an_address() && !self.stem.iter().any(|word| is_among(word, BACKEND_WORDS))
    }

    /// Whether the name has no stem, as `PORT` has none.
    pub fn is_bare(&self) -> bool {
        self.stem.is_empty()
    }

    /// Whether this names the database that the application works on, and not one of several others.
    pub fn is_primary(&self) -> bool {
        self.core()
            .all(|word| is_database_word(word) || is_among(word, PRIMARY_WORDS))
    }

    pub fn is_for_tests(&self) -> bool {
        self.stem
            .iter()
            .any(|word| is_among(word, &["test", "testing", "shadow"]))
    }

    /// The stem as a resource's name could have it.
    pub fn label(&self) -> String {
        self.stem.join("_").to_ascii_lowercase()
    }

    /// Whether `other` describes the same connection as this variable.
    pub fn kinship(&self, other: &Self) -> Option<Kinship> {
        let other_is_general = other.core().count() == other.stem.len();
        let is_only_about_the_database = |name: &Self| name.core().all(is_database_word);
        let stores_agree = match (self.store(), other.store()) {
            (Some(own), Some(theirs)) => own == theirs,
            (own, theirs) => own != Some(Store::Redis) && theirs != Some(Store::Redis),
        };
        if sorted(self.stem.iter().copied()) == sorted(other.stem.iter().copied()) {
            Some(Kinship::SameStem)
        } else if !other_is_general || other.is_bare() {
            None
        } else if sorted(self.core()) == sorted(other.core()) {
            Some(Kinship::SameButForEnvironment)
        } else if self.part == Part::Name
            && stores_agree
            && is_only_about_the_database(self)
            && is_only_about_the_database(other)
        {
            Some(Kinship::BothAboutTheDatabase)
        } else {
            None
        }
    }

    /// The stem without the words for an environment.
    fn core(&self) -> impl DoubleEndedIterator<Item = &'a str> {
        let words = self.stem.iter().copied();
        words.filter(|word| !is_among(word, ENVIRONMENT_WORDS))
    }
}

fn is_database_word(word: &str) -> bool {
    is_among(word, DATABASE_WORDS) || store_in(word).is_some()
}

fn sorted<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut words: Vec<String> = words.map(str::to_ascii_lowercase).collect();
    words.sort();
    words
}
