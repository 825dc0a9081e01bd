//! The stored description of a migration in progress, and the names of its scratch columns.

use serde::{Deserialize, Serialize};
use snowchute_core::generate_unique_suffix;
use snowchute_model::Column;
use snowchute_warehouse::{SqlColumn, WarehouseError};

const SCRATCH_COLUMN_PREFIX: &str = "_snowchute_";

/// The remaining steps of a migration, other than adding the columns that the table lacks. The ledger's lock row stores
/// it as `migration_json` until they are done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MigrationRecord {
    /// The empty scratch column that is dropped in the same statement as the original columns.
    pub fence: String,
    /// The name of each widened column, and of the copy that replaces it.
    pub copies: Vec<(String, String)>,
    /// The columns that are widened in place.
    #[serde(default)]
    pub altered: Vec<String>,
    /// The copied columns whose `NOT NULL` constraint must be restored.
    #[serde(default)]
    pub not_null: Vec<String>,
    /// The previous definitions of the widened columns, which an abort restores.
    #[serde(default)]
    pub previous: Vec<Column>,
    /// Whether the write settings are new, so that the internal tables that they require must be created.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub creates_observations: bool,
}

/// The cause of a migration that this process aborted, retained for the load that requested it.
pub struct AbortedMigration {
    /// The epoch that the abort started.
    pub epoch: u64,
    /// The columns that the migration would have produced.
    pub columns: Vec<SqlColumn>,
    pub error: WarehouseError,
}

/// Returns a random prefix for the names of the scratch columns of a migration that starts from `epoch`.
pub fn generate_scratch_prefix(epoch: u64) -> String {
    format!("{SCRATCH_COLUMN_PREFIX}{epoch}_{}", &generate_unique_suffix()[..8])
}

/// Returns the epoch in which the scratch column `name` was created, or `None` if it is not a scratch column.
pub fn parse_scratch_epoch(name: &str) -> Option<u64> {
    name.to_lowercase().strip_prefix(SCRATCH_COLUMN_PREFIX)?.split_once('_')?.0.parse().ok()
}
