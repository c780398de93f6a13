//! A removal writes a few small files before it frees anything, and is most wanted when the disk is
//! full. So ramet keeps a *reserve*: a file that it deletes to make that room.

use std::path::PathBuf;

use super::engine::Engine;
use crate::sys::fs;

const SIZE: usize = 1 << 20;
/// With less free space than this, the reserve is given up.
const NEARLY_FULL: u64 = 4 * SIZE as u64;

/// One for the state folder, and one for the repository if that is on another disk.
fn files(engine: &Engine) -> Vec<PathBuf> {
    let state = engine.store.state();
    let elsewhere = engine
        .repository()
        .private_dir()
        .filter(|dir| !fs::same_mount(dir, state));
    let dirs = elsewhere.into_iter().chain([state.into()]);
    dirs.map(|dir| dir.join("reserve")).collect()
}

/// Makes the reserves that are missing, where there is room.
pub(super) fn keep(engine: &Engine) {
    for file in files(engine) {
        if !fs::exists(&file) && fs::free_space(&file) > 2 * NEARLY_FULL {
            // Random bytes take their full size on a filesystem that compresses, too.
            let mut bytes = vec![0; SIZE];
            fastrand::fill(&mut bytes);
            let _ = fs::create_parent(&file);
            let _ = std::fs::write(file, bytes);
        }
    }
}

pub(super) fn give_up_if_full(engine: &Engine) {
    for file in files(engine) {
        if fs::free_space(&file) < NEARLY_FULL && std::fs::remove_file(&file).is_ok() {
            // Freed blocks can be used only once the deletion is on disk.
            let _ = file.parent().map(fs::flush_filesystem);
        }
    }
}
