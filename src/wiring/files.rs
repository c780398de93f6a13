//! A checkout's dotenv files, read together as loaders read them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::dotenv::{Assignment, Dotenv, Environment, Role, Value};
use crate::sys::fs::{self, USER_FILE_LIMIT, too_large};
use crate::{Result, Vars};

/// One dotenv file with its values.
#[derive(Clone, Debug)]
pub struct File {
    /// Relative to the checkout.
    pub path: PathBuf,
    pub role: Role,
    pub dotenv: Dotenv,
    /// One for each assignment.
    values: Vec<Value>,
    /// The last value of each variable.
    pub vars: Vars,
}

impl File {
    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Assignment, &Value)> {
        self.dotenv.assignments().iter().zip(&self.values)
    }

    pub fn is_loaded_in(&self, environment: &Environment) -> bool {
        self.role.is_loaded && [&Environment::All, environment].contains(&&self.role.environment)
    }
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

#[derive(Clone, Debug)]
pub struct Files {
    pub root: PathBuf,
    /// What a `$NAME` means that no file sets.
    ambient: Vars,
    /// Each folder's files, the lowest rank first.
    folders: BTreeMap<PathBuf, Vec<File>>,
}

/// The dotenv files in one folder of a checkout, relative to the checkout.
pub fn dotenv_files_in(root: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let children = fs::children(&root.join(folder))?;
    let paths = children
        .iter()
        .filter_map(|child| Some(folder.join(child.file_name()?)));
    Ok(paths
        .filter(|path| Role::fits(fs::bytes_of(path)))
        .collect())
}

/// A dotenv file's bytes. `None` if there is no such file, as when `.env` is a virtualenv.
pub fn read_dotenv(file: &Path) -> Result<Option<Vec<u8>>> {
    if !file.is_file() {
        return Ok(None);
    }
    let bytes = fs::read_up_to(file, USER_FILE_LIMIT + 1)?.unwrap_or_default();
    if bytes.len() as u64 <= USER_FILE_LIMIT {
        return Ok(Some(bytes));
    }
    // A large `sky.env` is a texture.
    let is_surely_dotenv = file
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
    if is_surely_dotenv {
        Err(too_large(file))
    } else {
        Ok(None)
    }
}

impl Files {
    pub fn new(root: &Path, ambient: Vars) -> Self {
        Self {
            root: root.into(),
            ambient,
            folders: BTreeMap::new(),
        }
    }

    /// Reads those of `paths` that are dotenv files, and that are not read yet.
    pub fn load<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        for path in paths {
            if Role::fits(fs::bytes_of(path))
                && self.get(path).is_none()
                && let Some(bytes) = read_dotenv(&self.root.join(path))?
            {
                self.insert(path, bytes);
            }
        }
        self.evaluate_all();
        Ok(())
    }

    /// Adds a file, whose values are read by the next [`Files::load`] or [`Files::edit`].
    pub fn insert(&mut self, path: &Path, bytes: Vec<u8>) {
        let role = Role::of(path).unwrap_or_default();
        let file = File {
            path: path.into(),
            dotenv: Dotenv::parse(bytes, role.is_script),
            role,
            values: Vec::new(),
            vars: Vars::new(),
        };
        let files = self.folders.entry(folder_of(path).into()).or_default();
        files.retain(|other| other.path != path);
        files.push(file);
        files.sort_by_key(|file| file.role.rank());
    }

    pub fn get(&self, path: &Path) -> Option<&File> {
        self.in_folder(folder_of(path))
            .iter()
            .find(|file| file.path == path)
    }

    /// All files: the top folder's first, and in each folder the lowest rank first.
    pub fn iter(&self) -> impl Iterator<Item = &File> {
        self.folders.values().flatten()
    }

    pub fn in_folder(&self, folder: &Path) -> &[File] {
        self.folders.get(folder).map_or(&[], Vec::as_slice)
    }

    /// Changes a file, and reads its values again.
    pub fn edit(&mut self, path: &Path, change: impl FnOnce(&mut Dotenv)) {
        if let Some(file) = self.get_mut(path) {
            change(&mut file.dotenv);
            self.evaluate(path);
        }
    }

    /// The variables of a program that runs in `folder`: those of its files, over those at the top.
    pub fn stack(&self, folder: &Path, environment: &Environment) -> Vars {
        let mut vars = Vars::new();
        for file in self.loaded(folder, environment) {
            vars.extend(file.vars.clone());
        }
        vars
    }

    /// The variables that are loaded with a file, with its own on top.
    pub fn around(&self, file: &File) -> Vars {
        let mut vars = self.stack(file.folder(), &file.role.environment.or_development());
        vars.extend(file.vars.clone());
        vars
    }

    /// The files behind [`Files::stack`], the lowest rank first.
    pub fn loaded<'a>(
        &'a self,
        folder: &Path,
        environment: &Environment,
    ) -> impl DoubleEndedIterator<Item = &'a File> {
        let top = Path::new("");
        let own = if folder == top {
            &[]
        } else {
            self.in_folder(folder)
        };
        let all = self.in_folder(top).iter().chain(own);
        all.filter(move |file| file.is_loaded_in(environment))
    }

    fn get_mut(&mut self, path: &Path) -> Option<&mut File> {
        let files = self.folders.get_mut(folder_of(path))?;
        files.iter_mut().find(|file| file.path == path)
    }

    fn evaluate_all(&mut self) {
        let paths: Vec<PathBuf> = self.iter().map(|file| file.path.clone()).collect();
        for path in &paths {
            self.evaluate(path);
        }
        // A file may use a variable of one that is loaded after it.
        for path in &paths {
            self.refresh(path);
        }
    }

    /// Reads a file's values again if they may depend on other files.
    pub fn refresh(&mut self, path: &Path) {
        if self
            .get(path)
            .is_some_and(|file| file.dotenv.bytes().contains(&b'$'))
        {
            self.evaluate(path);
        }
    }

    fn evaluate(&mut self, path: &Path) {
        let Some(file) = self.get(path) else {
            return;
        };
        let environment = file.role.environment.or_development();
        let outer = |name: &str| {
            if name == "PWD" {
                let folder: PathBuf = self.root.join(file.folder()).components().collect();
                return Some(folder.to_string_lossy().into_owned());
            }
            self.loaded(file.folder(), &environment)
                .rev()
                .filter(|other| other.path != path)
                .find_map(|other| other.vars.get(name))
                .or_else(|| self.ambient.get(name))
                .cloned()
        };
        let values = file.dotenv.values(&outer);
        if let Some(file) = self.get_mut(path) {
            file.values = values;
            file.vars = file
                .entries()
                .map(|(assignment, value)| (assignment.name.clone(), value.text.clone()))
                .collect();
        }
    }
}
