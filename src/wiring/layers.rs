//! Which of a folder's dotenv files has the last word on a variable.

use std::path::PathBuf;

use bstr::ByteSlice;

use super::dotenv::Environment;
use super::files::{File, Files};
use super::framework::{Layers, loader_of};

const LOCAL_SCRIPT: &str = ".envrc.local";

/// The environments in which programs of a worktree load this file.
pub fn environments_of(file: &File) -> Vec<Environment> {
    match &file.role.environment {
        _ if !file.role.is_loaded => Vec::new(),
        Environment::All => vec![Environment::Development, Environment::Test],
        Environment::Deployed => Vec::new(),
        other => vec![other.clone()],
    }
}

/// The value that a file which outranks `file` gives a variable in this environment.
pub fn outranking_value<'a>(
    files: &'a Files,
    file: &File,
    variable: &str,
    environment: &Environment,
    layers: Layers,
) -> Option<&'a String> {
    let rank = |other: &File| {
        let is_specific = other.role.environment != Environment::All;
        match layers.local_outranks_environment() {
            true => (other.role.is_local, is_specific),
            false => (is_specific, other.role.is_local),
        }
    };
    let is_read = |other: &File| {
        let is_plain_local = other.role.is_local && other.role.environment == Environment::All;
        let is_skipped =
            is_plain_local && *environment == Environment::Test && layers.tests_skip_local();
        let is_alike =
            other.role.is_script == file.role.is_script && is_layer(other) && is_layer(file);
        let has_layers = layers != Layers::None
            || file.role.is_script
            || other.role.environment == Environment::Test;
        other.is_loaded_in(environment)
            && is_alike
            && has_layers
            && (file.role.is_script || !is_skipped)
    };
    let higher = files.in_folder(file.folder()).iter().filter(|other| {
        is_read(other) && rank(other) > rank(file) && other.vars.contains_key(variable)
    });
    higher.max_by_key(|other| rank(other))?.vars.get(variable)
}

/// The ignored file in which a value outranks that of `file` in this environment.
pub fn overriding_file(file: &File, environment: &Environment, layers: Layers) -> Option<PathBuf> {
    if file.role.is_script {
        let reads_it = file.dotenv.bytes().contains_str(LOCAL_SCRIPT);
        return reads_it.then(|| file.folder().join(LOCAL_SCRIPT));
    }
    if layers == Layers::None || file.role.is_local || !is_layer(file) {
        return None;
    }
    let is_for_all = file.role.environment == Environment::All;
    if is_for_all && *environment == Environment::Test && layers.tests_skip_local() {
        return Some(file.folder().join(".env.test.local"));
    }
    match is_for_all {
        true => Some(file.folder().join(".env.local")),
        false => Some(file.path.with_added_extension("local")),
    }
}

/// Only files named `.env...` are loaded over one another.
fn is_layer(file: &File) -> bool {
    file.path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"))
}

/// The layers of the loader that reads this file. An unknown one is taken to read those that are there.
pub fn layers_for(files: &Files, file: &File) -> Layers {
    loader_of(&files.root, file.folder()).map_or(Layers::LikeVite, |loader| loader.layers)
}

/// Whether, in every environment, another file has the last word on a variable that `file` sets.
pub fn is_outranked(files: &Files, file: &File, variable: &str) -> bool {
    let mut setters = files.in_folder(file.folder()).iter();
    if !setters.any(|other| other.path != file.path && other.vars.contains_key(variable)) {
        return false;
    }
    let layers = layers_for(files, file);
    let is_outranked_in =
        |environment| outranking_value(files, file, variable, environment, layers).is_some();
    environments_of(file).iter().all(is_outranked_in)
}
