//! Files, processes, threads and TLS. This is the only code that differs between platforms.

pub mod fs;
pub mod process;
pub mod sync;
#[cfg(any(feature = "http-hooks", feature = "postgres"))]
pub mod tls;
