//! The options that a command can set for one invocation.

use std::collections::BTreeMap;

use snowchute_config::{ForEachValues, hash_parts};

/// Values that replace those in `for_each`, keyed by variable name.
pub type Overrides = BTreeMap<String, ForEachValues>;

/// The default is what a timer uses.
#[derive(Default)]
pub struct FetchOptions {
    pub overrides: Overrides,
    /// Ignores the stored cursors and validators, and fetches all data again.
    pub full_refresh: bool,
    /// Discards a stored delay that the server requested.
    pub ends_pause: bool,
}

impl FetchOptions {
    /// Returns the name that separates the checkpoints of these options from those of other runs of a slot. It is empty
    /// for a regular run. Only a run of the same variant resumes a checkpoint.
    pub(crate) fn compute_variant(&self) -> String {
        if self.full_refresh {
            "full".to_owned()
        } else if self.overrides.is_empty() {
            String::new()
        } else {
            hash_parts(&[&serde_json::to_string(&self.overrides).unwrap_or_default()])[..12].to_owned()
        }
    }
}
