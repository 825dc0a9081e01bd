//! Decides from the ledger's entries whether to apply, skip or refuse a staged load.
//!
//! The logic does no I/O, and both deliveries use it. [`LoadDecider`] has the steps that all write modes share, and
//! calls the mode's [`DecisionRules`] for the others.

mod candidate;
mod copies;
mod decider;
mod directory;
mod part_set;
mod rules;
mod sibling_parts;

pub use candidate::{Candidate, LoadDecision};
pub use copies::{format_copy_note, list_orphaned_copies};
pub use decider::{LoadDecider, is_final};
pub use part_set::PartSet;
pub use rules::{DecisionRules, EarlierLoad, Overlap};
pub use sibling_parts::{find_sibling_groups, format_sibling_refusal};
