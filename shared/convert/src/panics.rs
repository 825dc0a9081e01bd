//! Distinguishes a third-party decoder that panics on a corrupt file from a bug in this crate.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use snowchute_model::{Error, Result};

pub(crate) const DECODER_PANICKED: &str = "it could not be decoded, and is probably corrupt";

thread_local! {
    /// Whether this thread's last panic was raised outside this crate's source files.
    static IS_THIRD_PARTY_PANIC: Cell<bool> = const { Cell::new(false) };
}

/// Installs a hook that sets `IS_THIRD_PARTY_PANIC`, since only a hook receives a panic's location. The previous hook
/// still runs.
fn install_location_hook() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        // Cargo passes the workspace's files by relative paths, and dependencies by absolute ones.
        let file = info.location().map(|location| std::path::Path::new(location.file()));
        let is_standard_library = |file: &std::path::Path| file.starts_with("/rustc");
        let is_allocation = |file: &std::path::Path| file.iter().any(|segment| segment == "alloc");
        IS_THIRD_PARTY_PANIC
            .set(file.is_some_and(|file| file.has_root() && (!is_standard_library(file) || is_allocation(file))));
        previous_hook(info);
    }));
}

/// Runs `task`, which reads the file called `name`. A panic in a dependency is an [`Error::Invalid`], since some
/// decoders panic on corrupt input. A panic in our own code is an [`Error::Internal`].
pub(crate) fn catch_panic<T>(name: &str, task: impl FnOnce() -> Result<T>) -> Result<T> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(install_location_hook);
    panic::catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|_| match IS_THIRD_PARTY_PANIC.take() {
        true => Err(Error::from_diagnostic(name, DECODER_PANICKED)),
        false => Err(Error::Internal(name.to_owned())),
    })
}

#[cfg(test)]
mod tests {
    use bytes::{Buf, Bytes};

    use super::*;

    #[test]
    fn reports_only_dependency_panics_as_invalid_input() {
        assert!(matches!(catch_panic::<()>("a", || panic!("a bug")), Err(Error::Internal(_))));
        assert!(matches!(catch_panic("a", || Ok(Bytes::new().get_u8())), Err(Error::Invalid(_))));
    }
}
