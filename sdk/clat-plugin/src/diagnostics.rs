//! A guest has no standard error, so what its author needs to see goes to the host.

use crate::bindings::clat::plugin::log::write;

/// `clat plugin call` prints it, and the report of a crash quotes it.
pub fn log(line: impl AsRef<str>) {
    write(line.as_ref());
}

pub(crate) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log(panic.to_string())));
}
