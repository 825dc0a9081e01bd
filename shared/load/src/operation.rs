//! The kinds of load that a caller can request.

/// How a load treats what the ledger has already recorded for its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadOperation {
    /// Loads the source unless the ledger has recorded this version.
    Load,
    /// Loads the source again, replacing the rows or the tombstone of this version.
    Reload,
    /// Like `Reload`, but in `replace` and `merge` it also deletes the rows of earlier versions with the same name.
    Correct,
}
