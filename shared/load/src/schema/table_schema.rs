//! The columns of a table, including the metadata columns, and the state that a load is planned against.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use snowchute_config::{Delivery, Pipeline, TableOwner};
use snowchute_model::{Column, ColumnType, column_names};
use snowchute_warehouse::{Dialect, Ident, SqlColumn};

use super::write_settings::WriteSettings;

/// The type of the timestamps in the metadata columns and in the ledger.
pub const TIMESTAMP_TYPE: ColumnType = ColumnType::TimestampTz(ColumnType::NANOS);

/// The metadata columns of every row.
pub const METADATA_COLUMNS: [(&str, ColumnType); 5] = [
    (column_names::SOURCE, ColumnType::TEXT),
    (column_names::SOURCE_ROW, ColumnType::Integer),
    (column_names::SOURCE_TIME, TIMESTAMP_TYPE),
    (column_names::LOAD_ID, ColumnType::TEXT),
    (column_names::LOADED_AT, TIMESTAMP_TYPE),
];

/// The schema that the ledger's lock row stores for each epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableSchema {
    pub delivery: Delivery,
    pub columns: Vec<Column>,
    /// The metadata columns that the table has. A frozen table that a user created may lack some.
    pub metadata: Vec<String>,
    /// The quoted names of the columns whose type in Snowflake's catalog is TIMESTAMP_LTZ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ltz_columns: Vec<String>,
    /// `None` in format version 1. The next load records them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_settings: Option<WriteSettings>,
    /// The paths of the excluded and hashed fields that a load has matched, and that are therefore not misspelt.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub protected_paths: BTreeSet<String>,
    /// Whether an internal table retains every loaded row, from which the table's rows are computed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_observations: bool,
    /// Whether the next transaction must recompute every key, because the write settings or a type have changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_rebuild: bool,
    /// The quoted names of the columns that have a default in the catalog.
    #[serde(skip)]
    pub defaulted_columns: Vec<Ident>,
    /// The route that loads the table, if placeholders selected it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<TableOwner>,
    /// The names of the child tables, whose rows follow those of this table.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub child_tables: BTreeSet<String>,
    /// The state of each of `child_tables`, which its own ledger stores.
    #[serde(skip)]
    pub children: BTreeMap<String, TableState>,
    /// The name of the parent, if this is a child table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_table: Option<String>,
}

impl TableSchema {
    pub fn has_all_metadata(&self) -> bool {
        self.metadata.len() == METADATA_COLUMNS.len()
    }

    fn is_ltz_column(&self, column: &Ident) -> bool {
        self.ltz_columns.iter().any(|quoted| quoted == column.as_sql())
    }

    /// Records the write settings of `pipeline`. A column that its mode computes is no longer a data column.
    pub fn set_write_settings(&mut self, pipeline: &Pipeline) {
        let settings = WriteSettings::from_pipeline(pipeline);
        self.columns.retain(|column| !settings.list_derived_names().contains(&column.name.as_str()));
        (self.write_settings, self.has_observations) = (Some(settings), pipeline.write_mode.retains_observations());
    }

    pub fn is_snapshot(&self) -> bool {
        self.write_settings.as_ref().is_some_and(|settings| settings.snapshot)
    }

    /// Returns the type of `_valid_from`: that of the first `order_by` column if it is a date or a timestamp, and
    /// otherwise that of `_source_time`.
    pub fn get_validity_type(&self) -> ColumnType {
        let name = self.write_settings.as_ref().and_then(|settings| settings.order_by.first());
        match self.columns.iter().find(|column| Some(&column.name) == name).and_then(|column| column.column_type) {
            Some(ColumnType::Date) => ColumnType::Date,
            Some(ColumnType::Timestamp(_)) => ColumnType::Timestamp(ColumnType::NANOS),
            _ => TIMESTAMP_TYPE,
        }
    }

    /// Lists the columns that the write mode computes.
    pub fn list_derived_columns(&self) -> Vec<Column> {
        let build_column = |&name: &&str| {
            let column_type =
                if name == column_names::DELETED { ColumnType::Boolean } else { self.get_validity_type() };
            Column { name: name.to_owned(), column_type: Some(column_type), ..Column::default() }
        };
        self.write_settings.iter().flat_map(WriteSettings::list_derived_names).map(build_column).collect()
    }

    /// Returns all of the table's columns: the data columns, then the derived ones, and then the metadata columns.
    pub fn to_sql_columns(&self, dialect: &dyn Dialect) -> Vec<SqlColumn> {
        self.append_metadata(self.columns.iter().chain(&self.list_derived_columns()), dialect)
    }

    /// Returns the columns of an observation. A column that has a default and that no source has filled is omitted, so
    /// that the table's rows get its default.
    pub fn list_observed_columns(&self, dialect: &dyn Dialect) -> Vec<SqlColumn> {
        let is_observed = |column: &&Column| {
            column.source_field.is_some() || !self.defaulted_columns.contains(&dialect.to_sql_column(column).quoted)
        };
        self.append_metadata(self.columns.iter().filter(is_observed), dialect)
    }

    fn append_metadata<'c>(&self, columns: impl Iterator<Item = &'c Column>, dialect: &dyn Dialect) -> Vec<SqlColumn> {
        let mut metadata = dialect.build_columns(&METADATA_COLUMNS);
        metadata.retain(|column| self.metadata.contains(&column.name));
        let columns = columns.map(|column| dialect.to_sql_column(column)).chain(metadata);
        columns.map(|column| SqlColumn { is_ltz: self.is_ltz_column(&column.quoted), ..column }).collect()
    }
}

/// A table's schema in one epoch. Every commit asserts that the epoch is still current.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableState {
    pub epoch: u64,
    pub schema: TableSchema,
    /// Whether the table exists.
    pub exists: bool,
    /// Whether the ledger has a schema yet.
    pub is_recorded: bool,
}
