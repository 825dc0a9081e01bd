//! The config values that select one of several behaviors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snowchute_model::column_names;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Inserts rows, and leaves existing rows unchanged.
    #[default]
    Append,
    /// Keeps only the rows of the newest source, per key or for the entire table.
    Replace,
    /// Upserts rows, keeping the newest row for each key.
    Merge,
    /// Keeps every version of each key, with the period in which it was valid.
    Scd2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnOverwrite {
    /// Refuses the load, because the new content could be either a correction or additional data.
    #[default]
    Refuse,
    /// Replaces the rows that were loaded from earlier versions of the file.
    Replace,
    /// Appends the new rows, and keeps those of earlier versions.
    Append,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaPolicy {
    /// Adds new columns, and widens inferred column types.
    #[default]
    Evolve,
    /// Refuses any load that would change the table's schema.
    Frozen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Commits each load in one transaction on a virtual warehouse.
    #[default]
    Transaction,
    /// Uses Snowpipe, which needs no virtual warehouse and can only append.
    Snowpipe,
}

impl Mode {
    /// Lists the columns that the mode adds to a table, and computes itself.
    pub fn list_derived_columns(self, soft_delete: bool) -> &'static [&'static str] {
        match self {
            Self::Scd2 => &column_names::VALIDITY,
            Self::Merge if soft_delete => &[column_names::DELETED],
            Self::Append | Self::Replace | Self::Merge => &[],
        }
    }

    /// Returns the value of the config key `mode`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Replace => "replace",
            Self::Merge => "merge",
            Self::Scd2 => "scd2",
        }
    }
}
