//! SQL expressions that order sources by time, then by name, then by load id.

use snowchute_warehouse::Dialect;

use crate::ledger::LedgerEntry;
use crate::table::Table;

/// The sort expressions of one source.
pub(super) struct Recency {
    /// `source_time`, clamped to the commit's time so that a future-dated source does not supersede later arrivals.
    effective_time: String,
    source_time: String,
    source_name: String,
    load_id: String,
}

impl Recency {
    /// The column aliases that [`Self::list_aliased_columns`] uses, most significant first.
    pub const ALIASES: [&str; 4] = ["effective_time", "source_time", "source_name", "load_id"];

    fn new([source_time, source_name, load_id]: [String; 3], commit_time: &str) -> Self {
        let effective_time =
            format!("CASE WHEN {source_time} > {commit_time} THEN {commit_time} ELSE {source_time} END");
        Self { effective_time, source_time, source_name, load_id }
    }

    fn from_row(alias: &str, commit_time: &str) -> Self {
        Self::new(["_source_time", "_source", "_load_id"].map(|name| format!("{alias}.{name}")), commit_time)
    }

    /// Builds the expressions for a row of the table that is aliased `alias`.
    pub fn from_table_row(alias: &str) -> Self {
        Self::from_row(alias, &format!("{alias}._loaded_at"))
    }

    /// Builds the expressions for a staged row that is aliased `alias`. They are valid only under the lock.
    pub fn from_staged_row(alias: &str, table: &Table) -> Self {
        Self::from_row(alias, &table.ledger.select_lock_column("committed_at"))
    }

    /// Builds the expressions for a ledger entry that is aliased `alias`.
    pub fn from_ledger_entry(alias: &str) -> Self {
        let columns = ["source_time", "source_name", "load_id"].map(|name| format!("{alias}.{name}"));
        Self::new(columns, &format!("{alias}.committed_at"))
    }

    /// Builds the expressions for the load that is being committed as `entry`. They are valid only under the lock.
    pub fn from_new_entry(entry: &LedgerEntry, table: &Table) -> Self {
        let literals = [
            table.dialect.format_timestamp_literal(entry.source_time),
            table.dialect.quote_literal(&entry.source_name),
            table.dialect.quote_literal(&entry.load_id),
        ];
        Self::new(literals.map(|literal| literal.to_string()), &table.ledger.select_lock_column("committed_at"))
    }

    /// Returns the condition that this source is newer than `other`. A row that no load wrote is older than any source.
    pub fn format_is_after(&self, other: &Self) -> String {
        let tie_breakers = [
            (&self.source_name, &other.source_name),
            (&self.source_time, &other.source_time),
            (&self.effective_time, &other.effective_time),
        ];
        let is_after =
            tie_breakers.into_iter().fold(format!("{} > {}", self.load_id, other.load_id), |rest, (left, right)| {
                format!("({left} > {right} OR ({left} = {right} AND {rest}))")
            });
        format!("({} IS NULL OR {is_after})", other.source_time)
    }

    /// Lists each expression with its alias. The times are cast, so that a `UNION` can combine those of two tables.
    pub fn list_aliased_columns(self, dialect: &dyn Dialect) -> impl Iterator<Item = (String, String)> {
        let [effective_time, source_time] =
            [self.effective_time, self.source_time].map(|time| dialect.cast_metadata_timestamp(&time));
        [effective_time, source_time, self.source_name, self.load_id].into_iter().zip(Self::ALIASES.map(str::to_owned))
    }
}
