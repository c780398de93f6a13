//! Where one mounted filesystem ends and another begins. A bind mount counts, though it has the same device.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{nearest_existing, path_from};

/// Whether something is mounted on this very folder.
#[cfg(target_os = "linux")]
pub fn is_mount_point(dir: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, dir, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
pub fn is_mount_point(dir: &Path) -> bool {
    let device = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.dev());
    device(dir).is_some() && device(dir) != dir.parent().and_then(device)
}

/// The mount point of the filesystem that holds, or would hold, `path`. `None` for the root filesystem.
pub fn mount_point_of(path: &Path) -> Option<PathBuf> {
    let mut below_root = path.ancestors().filter(|dir| dir.parent().is_some());
    below_root.find(|dir| is_mount_point(dir)).map(Into::into)
}

/// Whether a rename can move something from one place to the other. Neither need exist yet.
pub fn same_mount(a: &Path, b: &Path) -> bool {
    let device = |path| nearest_existing(path).map(|(_, metadata)| metadata.dev());
    let mount = |path| mount_point_of(&super::resolve(path));
    device(a) == device(b) && mount(a) == mount(b)
}

/// The mount points below `root`, relative to it.
pub fn mounts_below(root: &Path) -> Vec<PathBuf> {
    const MOUNT_POINT_FIELD: usize = 4;
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mut mounts = Vec::new();
    for line in table.lines() {
        let escaped = line
            .split_str(" ")
            .nth(MOUNT_POINT_FIELD)
            .unwrap_or_default();
        let path = escaped
            .replace(r"\040", " ")
            .replace(r"\011", "\t")
            .replace(r"\012", "\n")
            .replace(r"\134", r"\");
        if let Ok(inside) = path_from(&path).strip_prefix(root)
            && !inside.as_os_str().is_empty()
        {
            mounts.push(inside.into());
        }
    }
    mounts
}
