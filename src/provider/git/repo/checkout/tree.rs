//! A commit's trees in memory, read in parallel and checked as git checks them.

use bstr::ByteSlice;
use gix_hash::ObjectId;
use gix_index::entry::{Mode, Stat};
use gix_object::tree::EntryKind;
use gix_object::{Kind, TreeRefIter};
use gix_validate::path::component;
use rayon::prelude::*;

use super::attributes::{Outside, Rules};
use super::cone::Cone;
use super::objects::Objects;

/// Deeper trees go to git, so that no recursion here can exhaust a stack.
const DEEPEST: usize = 128;

pub struct Dir {
    /// Relative, and with a slash at its end unless it is the root.
    pub path: Vec<u8>,
    pub id: ObjectId,
    pub own_files: Vec<File>,
    pub dirs: Vec<Dir>,
    /// Files here and below.
    pub total: usize,
    /// The folder is on disk already.
    pub exists: bool,
    /// The folder and all below it are outside the sparse cone. Only the index lists their files.
    pub skipped: bool,
}

pub struct File {
    pub name: Box<[u8]>,
    pub id: ObjectId,
    pub mode: Mode,
    /// Git might convert the file, and so must be the one to write it.
    pub for_git: bool,
    /// The stat data for the index, once the file is on disk.
    pub stamp: Option<Stat>,
    /// Identifies the main checkout's file that was proven to have this content.
    pub proof: Option<u64>,
}

impl File {
    pub fn is_submodule(&self) -> bool {
        self.mode == Mode::COMMIT
    }

    pub fn is_pending(&self) -> bool {
        self.stamp.is_none() && !self.for_git
    }
}

impl Dir {
    /// Reads all the trees of a commit. Returns `None` if anything is missing or irregular.
    pub fn read(
        objects: &Objects,
        commit: ObjectId,
        outside: &Outside,
        cone: &Cone,
    ) -> Option<Self> {
        let reader = Reader {
            objects,
            outside,
            cone,
        };
        let root = reader.read(Vec::new(), objects.tree_of(commit)?, None, 0)?;
        Some(Self {
            exists: true,
            ..root
        })
    }

    /// This folder and all below it, parents first.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let dir = stack.pop()?;
            stack.extend(dir.dirs.iter().rev());
            Some(dir)
        })
    }

    /// The files that belong on disk, each with its folder.
    pub fn files_in_dirs(&self) -> impl Iterator<Item = (&Self, &File)> {
        self.walk()
            .filter(|dir| !dir.skipped)
            .flat_map(|dir| dir.own_files.iter().map(move |file| (dir, file)))
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.files_in_dirs().map(|(_, file)| file)
    }
}

struct Reader<'a> {
    objects: &'a Objects,
    outside: &'a Outside,
    cone: &'a Cone,
}

impl Reader<'_> {
    fn read(
        &self,
        path: Vec<u8>,
        id: ObjectId,
        inherited: Option<&Rules>,
        depth: usize,
    ) -> Option<Dir> {
        let (mut own_files, subtrees) = self
            .objects
            .read(id, Kind::Tree, |data| parse(data, id, &path))
            .ok()??;
        let skipped = !self.cone.has(&path);
        let attributes_file = own_files
            .iter()
            .find(|file| !skipped && file.name.eq_ignore_ascii_case(b".gitattributes"));
        let attributes = match attributes_file {
            Some(file) => Some(
                self.objects
                    .read(file.id, Kind::Blob, <[u8]>::to_vec)
                    .ok()?,
            ),
            None => None,
        };
        let own_rules = match inherited {
            None => Some(Rules::at_root(self.outside, attributes.as_deref())),
            Some(rules) => attributes.map(|file| rules.below(path.len(), &file)),
        };
        let rules = own_rules.as_ref().or(inherited)?;

        let mut full = path.clone();
        for file in &mut own_files {
            let is_regular = matches!(file.mode, Mode::FILE | Mode::FILE_EXECUTABLE);
            if is_regular && !skipped {
                full.truncate(path.len());
                full.extend_from_slice(&file.name);
                file.for_git = rules.might_convert(&full);
            }
        }
        if depth >= DEEPEST {
            return None;
        }
        // Git makes no folder for an empty tree.
        let read = |(path, id)| {
            self.read(path, id, Some(rules), depth + 1)
                .filter(|dir| dir.total > 0)
        };
        let dirs: Vec<Dir> = subtrees.into_par_iter().map(read).collect::<Option<_>>()?;
        let total = own_files.len() + dirs.iter().map(|dir| dir.total).sum::<usize>();
        Some(Dir {
            path,
            id,
            own_files,
            dirs,
            total,
            exists: false,
            skipped,
        })
    }
}

type Subtree = (Vec<u8>, ObjectId);

fn parse(data: &[u8], id: ObjectId, path: &[u8]) -> Option<(Vec<File>, Vec<Subtree>)> {
    let options = component::Options {
        protect_windows: false,
        protect_hfs: true,
        protect_ntfs: true,
    };
    let mut files = Vec::new();
    let mut subtrees = Vec::new();
    let mut previous = None;
    for entry in TreeRefIter::from_bytes(data, id.kind()) {
        let entry = entry.ok()?;
        let is_link = entry.mode.is_link().then_some(component::Mode::Symlink);
        component(entry.filename, is_link, options).ok()?;
        let is_out_of_order = previous.is_some_and(|previous| previous >= entry);
        if entry.filename.contains(&b'\\') || is_out_of_order {
            return None;
        }
        previous = Some(entry);
        let name = entry.filename.as_bytes();
        let id = entry.oid.to_owned();
        let mode = match entry.mode.kind() {
            EntryKind::Tree => {
                subtrees.push(([path, name, b"/"].concat(), id));
                continue;
            }
            EntryKind::Blob => Mode::FILE,
            EntryKind::BlobExecutable => Mode::FILE_EXECUTABLE,
            EntryKind::Link => Mode::SYMLINK,
            EntryKind::Commit => Mode::COMMIT,
        };
        files.push(File {
            name: name.into(),
            id,
            mode,
            for_git: false,
            stamp: None,
            proof: None,
        });
    }
    Some((files, subtrees))
}
