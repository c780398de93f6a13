//! Asks the kernel whether anybody has a file open. It also knows of other users, and of containers.

use std::path::Path;

/// False where that cannot be proven, as for another user's file.
#[cfg(target_os = "linux")]
pub fn is_unopened(file: &Path) -> bool {
    use std::os::fd::AsRawFd;

    /// Chooses the signal for somebody's opening the file meanwhile. The default one would end this process.
    const F_SETSIG: libc::c_int = 10;

    let Ok(opened) = std::fs::File::open(file) else {
        return false;
    };
    let descriptor = opened.as_raw_fd();
    // A lease to write is granted only to the one who alone has the file open. Closing the file ends it.
    // SAFETY: the calls take numbers and touch no memory.
    unsafe {
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_WRLCK) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub fn is_unopened(_file: &Path) -> bool {
    false
}
