//! The result of a command, which determines the exit status of the process.

/// The result of a command that has already printed any failures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommandStatus {
    Success,
    Failure,
}

impl CommandStatus {
    pub fn from_failure(has_failed: bool) -> Self {
        if has_failed { Self::Failure } else { Self::Success }
    }

    /// Returns `Failure` if either status is `Failure`.
    pub fn combine_status(self, other: Self) -> Self {
        if self == Self::Success { other } else { self }
    }
}
