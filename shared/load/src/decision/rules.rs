//! The part of a load decision that depends on the write mode.

use super::candidate::{Candidate, LoadDecision};
use crate::ledger::LedgerEntry;

/// An earlier load that has rows from a directory, and content that the directory's new version does not include.
#[derive(Clone, Copy)]
pub enum EarlierLoad {
    /// A version of the directory. `is_disjoint` is set if the two versions have no part in common.
    Directory { is_disjoint: bool },
    /// A file that was loaded individually, before `multipart` was set, and has been rewritten since.
    RewrittenPart,
}

/// How the rows of an [`EarlierLoad`] relate to those of the directory's new version.
pub enum Overlap {
    /// They stay in the table.
    Additive,
    /// They are deleted.
    Superseded,
    /// [`DecisionRules::decide_overwrite`] decides on them.
    Conflicting,
}

/// How a write mode treats the versions of a source. Implementations are pure functions of their arguments.
pub trait DecisionRules: Send + Sync {
    /// Returns whether the rows of a newer source supersede those of an older one.
    ///
    /// If so, repeated content keeps the source time of its first arrival, and a load may insert fewer rows than it
    /// staged. If not, only the ledger prevents duplicate rows.
    fn supersedes_rows(&self) -> bool;

    /// Returns the key columns for whose values a source is a complete snapshot. An empty key means the entire table.
    ///
    /// Returns `None` if the absence of a row from a source has no effect on the table.
    fn get_scope_key(&self) -> Option<&[String]>;

    /// Returns whether a source deletes rows because it lacks them, so that the parts of one export would conflict.
    fn deletes_absent_rows(&self) -> bool {
        self.get_scope_key().is_some()
    }

    /// Returns the reason to refuse `load` regardless of earlier versions, if there is one.
    fn find_refusal_reason(&self, load: &LedgerEntry) -> Option<String>;

    /// Decides on a file or a fetch whose version is not recorded yet, or is being reloaded.
    fn decide_file(&self, candidate: &Candidate) -> LoadDecision;

    /// Classifies an earlier load from the directory that `candidate` loads.
    fn classify_earlier_load(&self, candidate: &Candidate, earlier_load: EarlierLoad) -> Overlap;

    /// Decides whether `candidate` may delete the rows of `other_versions`, which have different content. Returns
    /// `Apply` or `Refuse`, and always `Apply` if `other_versions` is empty.
    fn decide_overwrite(&self, candidate: &Candidate, other_versions: Vec<&LedgerEntry>) -> LoadDecision;
}
