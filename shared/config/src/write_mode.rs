//! The write mode of a pipeline, with the options that apply to it.

use snowchute_model::column_names::normalize_name;

use crate::deletion::{DeleteCondition, Deletion};
use crate::one_or_many::OneOrMany;
use crate::policies::{Mode, OnOverwrite};
use crate::raw_pipeline::RawPipeline;

/// How a load's rows are combined with the rows of its table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// Inserts rows. `on_overwrite` applies when a loaded file is overwritten with different content.
    Append { on_overwrite: OnOverwrite },
    /// Keeps only the rows of the newest source for each key, or for the entire table if the key is empty. With
    /// `allow_empty`, a source without rows deletes the rows that it replaces.
    Replace { ranking: RowRanking, allow_empty: bool },
    /// Keeps the newest row for each key. The key is never empty. With `soft_delete`, a deleted key keeps its row.
    Merge { ranking: RowRanking, deletion: Deletion, soft_delete: bool },
    /// Keeps every version of each key, with the period in which it was valid. The key is never empty.
    Scd2 { ranking: RowRanking, deletion: Deletion },
}

/// Determines which rows supersede each other, and which of them is kept. Column names are normalized.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowRanking {
    /// The key columns, in the order of the config.
    pub key: Vec<String>,
    /// The columns whose highest values are kept, most significant first. The source's modification time breaks ties.
    pub order_by: Vec<String>,
}

impl WriteMode {
    /// Ignores the options that do not apply to `raw.mode`. Validation rejects them.
    pub(crate) fn from_raw(raw: &RawPipeline) -> Self {
        let normalize_names = |columns: &[String]| columns.iter().map(|column| normalize_name(column)).collect();
        let order_by = normalize_names(raw.order_by.as_ref().map_or(&[], OneOrMany::as_slice));
        let (ranking, deletion) = (RowRanking { key: normalize_names(&raw.key), order_by }, build_deletion(raw));
        match raw.mode {
            Mode::Append => Self::Append { on_overwrite: raw.on_overwrite },
            Mode::Replace => Self::Replace { ranking, allow_empty: raw.allow_empty },
            Mode::Merge => Self::Merge { ranking, deletion, soft_delete: raw.soft_delete },
            Mode::Scd2 => Self::Scd2 { ranking, deletion },
        }
    }

    /// Returns the mode without its options, for stored formats and messages.
    pub fn get_kind(&self) -> Mode {
        match self {
            Self::Append { .. } => Mode::Append,
            Self::Replace { .. } => Mode::Replace,
            Self::Merge { .. } => Mode::Merge,
            Self::Scd2 { .. } => Mode::Scd2,
        }
    }

    /// Returns `None` if rows never supersede each other.
    pub fn get_ranking(&self) -> Option<&RowRanking> {
        match self {
            Self::Append { .. } => None,
            Self::Replace { ranking, .. } | Self::Merge { ranking, .. } | Self::Scd2 { ranking, .. } => Some(ranking),
        }
    }

    /// Returns the key columns, which are empty if the mode has no key.
    pub fn get_key(&self) -> &[String] {
        self.get_ranking().map_or(&[], |ranking| &ranking.key)
    }

    pub fn get_order_columns(&self) -> &[String] {
        self.get_ranking().map_or(&[], |ranking| &ranking.order_by)
    }

    fn get_deletion(&self) -> Option<&Deletion> {
        match self {
            Self::Append { .. } | Self::Replace { .. } => None,
            Self::Merge { deletion, .. } | Self::Scd2 { deletion, .. } => Some(deletion),
        }
    }

    pub fn get_delete_condition(&self) -> Option<&DeleteCondition> {
        self.get_deletion()?.condition.as_ref()
    }

    pub fn is_snapshot(&self) -> bool {
        self.get_deletion().is_some_and(|deletion| deletion.is_snapshot)
    }

    /// Returns whether a load deletes rows because it does not contain them, so that it must be complete.
    pub fn deletes_absent_rows(&self) -> bool {
        matches!(self, Self::Replace { .. }) || self.is_snapshot()
    }

    /// Returns whether every loaded row is retained in an internal table, from which the table's rows are computed.
    pub fn retains_observations(&self) -> bool {
        matches!(self, Self::Scd2 { .. }) || self.get_deletion().is_some_and(Deletion::is_enabled)
    }

    /// Lists the columns that the mode adds to the table, and computes itself.
    pub fn list_derived_columns(&self) -> &'static [&'static str] {
        self.get_kind().list_derived_columns(matches!(self, Self::Merge { soft_delete: true, .. }))
    }

    /// Returns whether a load can delete rows of earlier loads.
    pub fn can_delete_rows(&self) -> bool {
        match self {
            Self::Append { on_overwrite } => *on_overwrite == OnOverwrite::Replace,
            Self::Replace { .. } | Self::Merge { .. } | Self::Scd2 { .. } => true,
        }
    }

    /// Returns whether a row is invalid if all of its key columns are null.
    pub(crate) fn requires_key_values(&self) -> bool {
        match self {
            Self::Append { .. } | Self::Replace { .. } => false,
            Self::Merge { .. } | Self::Scd2 { .. } => true,
        }
    }
}

fn build_deletion(raw: &RawPipeline) -> Deletion {
    let normalize =
        |condition: DeleteCondition| DeleteCondition { column: normalize_name(&condition.column), ..condition };
    let condition = raw.delete_when.clone().map(normalize);
    Deletion { condition, is_snapshot: raw.snapshot, allow_empty: raw.allow_empty }
}
