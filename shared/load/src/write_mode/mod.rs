//! The write modes: how each treats the versions of a source, and how it writes staged rows to the table.
//!
//! A mode is one file that implements [`DecisionRules`](crate::decision::DecisionRules) and [`WriteStrategy`], and one
//! arm of [`select_strategy`]. No other code in this crate tests the mode.

mod append;
mod child_rows;
#[cfg(test)]
mod decision_tests;
mod last_write_wins;
mod merge;
mod observed;
mod recency;
mod refetch_filter;
mod replace;
mod request_keys;
mod statements;
mod strategy;
mod upsert;

use snowchute_config::{Pipeline, WriteMode};

pub use child_rows::ChildRows;
pub use observed::{ObservationChange, plan_table_update};
pub use request_keys::{SCOPE_COLUMN, create_empty_keys_table};
pub use statements::{build_copy, list_staged_metadata, stage_in_temporary_table};
pub use strategy::{StagedBatch, WritePlan, WriteStrategy};

use crate::decision::LoadDecider;

/// Returns the implementation of the pipeline's write mode.
pub fn select_strategy(pipeline: &Pipeline) -> Box<dyn WriteStrategy + '_> {
    match &pipeline.write_mode {
        WriteMode::Append { on_overwrite } => Box::new(append::Append { on_overwrite: *on_overwrite }),
        WriteMode::Replace { ranking, allow_empty } => {
            Box::new(replace::Replace { ranking, allow_empty: *allow_empty })
        }
        WriteMode::Merge { ranking, deletion, .. } if !deletion.is_enabled() => Box::new(merge::Merge { ranking }),
        WriteMode::Merge { deletion, .. } => {
            Box::new(observed::Observed { deletion, has_versions_as_history: deletion.is_snapshot })
        }
        WriteMode::Scd2 { ranking, deletion } => {
            let has_versions_as_history = deletion.is_snapshot || ranking.order_by.is_empty();
            Box::new(observed::Observed { deletion, has_versions_as_history })
        }
    }
}

/// Returns a decider that follows the rules of the pipeline's write mode.
pub fn build_decider(pipeline: &Pipeline) -> LoadDecider<'_> {
    LoadDecider { pipeline, rules: select_strategy(pipeline) }
}
