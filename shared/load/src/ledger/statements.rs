//! The SQL that creates, locks, reads and changes a ledger.

#[cfg(test)]
mod tests;

use chrono::DateTime;
use serde::Serialize;
use snowchute_model::ColumnType;
use snowchute_warehouse::{AssertionKind, CatalogColumn, Dialect, Ident, Literal, Statement, join_with_commas};

use super::entry::{LedgerEntry, LedgerEntryKind};
use super::filter::LedgerFilter;
use super::lock_row::LockRow;
use super::row_format::{LEDGER_FORMAT_VERSION, VERSION_1_COLUMNS, VERSION_2_COLUMNS, encode_entry};
use crate::schema::{MigrationRecord, TableSchema};

const INDEXED_COLUMNS: [&str; 4] = ["kind", "source_name", "source_id", "load_id"];

/// Builds the statements for the ledger of one table, and runs none of them.
///
/// A statement that "requires the lock" must be between [`Self::acquire_lock`] and a `Commit` in its plan.
#[derive(Clone)]
pub struct Ledger {
    pub name: Ident,
    /// The table whose loads the ledger records.
    table: Ident,
    /// The ledger whose lock row transactions update. A child table uses that of its parent.
    locked_ledger: Ident,
    dialect: &'static dyn Dialect,
}

impl Ledger {
    pub fn new(name: Ident, table: Ident, dialect: &'static dyn Dialect) -> Self {
        Self { locked_ledger: name.clone(), name, table, dialect }
    }

    /// Returns this ledger, changed to acquire the lock of `parent` instead of its own.
    pub fn with_lock_of(self, parent: &Self) -> Self {
        Self { locked_ledger: parent.name.clone(), ..self }
    }

    /// Creates the ledger and its lock row in one statement, so that the ledger is never visible without the row.
    pub fn plan_creation(&self) -> Vec<Statement> {
        let Self { name: ledger, dialect, .. } = self;
        let format_column = |&(name, column_type): &(&str, ColumnType)| {
            let value = match name {
                "kind" => dialect.quote_literal("lock"),
                "commit_number" | "schema_epoch" => Literal::from(0),
                "format_version" => Literal::from(LEDGER_FORMAT_VERSION),
                "committed_at" => dialect.format_timestamp_literal(DateTime::UNIX_EPOCH),
                _ => Literal::new_null(),
            };
            format!("CAST({value} AS {}) AS {name}", dialect.format_cast_type(column_type))
        };
        let columns = join_with_commas(VERSION_1_COLUMNS.iter().chain(&VERSION_2_COLUMNS).map(format_column));
        let create_table = Statement::Sql(format!("CREATE TABLE IF NOT EXISTS {ledger} AS SELECT {columns}"));
        let create_index =
            |column: &str| Statement::CreateIndex { table: ledger.clone(), columns: vec![column.into()] };
        [create_table].into_iter().chain(INDEXED_COLUMNS.map(create_index)).collect()
    }

    /// Upgrades a ledger of format version 1 that has `existing_columns` and the schema epoch `epoch`. The plan is safe
    /// to repeat and to run concurrently.
    ///
    /// The epoch is incremented with the version, so the next commit of a version 1 process fails its epoch assertion,
    /// reads the lock row, and reports the unknown version.
    pub fn plan_upgrade(&self, existing_columns: &[CatalogColumn], epoch: u64) -> Vec<Statement> {
        let (ledger, mut plan) = (&self.name, Vec::new());
        for (name, column_type) in VERSION_2_COLUMNS {
            if !existing_columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
                let type_name = self.dialect.format_type(column_type);
                plan.push(Statement::Sql(format!("ALTER TABLE {ledger} ADD COLUMN {name} {type_name}")));
            }
        }
        plan.extend(self.acquire_lock());
        plan.push(self.assert_epoch(epoch, false));
        plan.push(Statement::Sql(format!(
            "UPDATE {ledger} SET format_version = {LEDGER_FORMAT_VERSION}, schema_epoch = schema_epoch + 1 \
             WHERE kind = 'lock'"
        )));
        plan.push(Statement::Commit);
        plan
    }

    /// Returns the statements that begin a transaction, acquire the lock, and assign the commit's number and time.
    pub fn acquire_lock(&self) -> [Statement; 2] {
        [Statement::Begin, Statement::Sql(self.build_lock_update())]
    }

    pub(super) fn build_lock_update(&self) -> String {
        let (ledger, now) = (&self.locked_ledger, self.dialect.build_monotonic_time("committed_at"));
        format!("UPDATE {ledger} SET commit_number = commit_number + 1, committed_at = {now} WHERE kind = 'lock'")
    }

    /// Returns a scalar subquery for `column` of the lock row.
    pub fn select_lock_column(&self, column: &'static str) -> String {
        format!("(SELECT MAX({column}) FROM {} WHERE kind = 'lock')", self.name)
    }

    /// Returns the query whose result [`LockRow::from_rows`] decodes.
    pub fn select_lock_row(&self) -> String {
        format!("SELECT {} FROM {} WHERE kind = 'lock'", LockRow::COLUMNS, self.name)
    }

    /// Returns the query for the entries that match `filter`, in commit order.
    pub fn select_entries(&self, filter: &LedgerFilter) -> String {
        // `*` also reads a ledger of format version 1, which a dry run must not upgrade.
        let (ledger, condition) = (&self.name, filter.format_condition(self.dialect));
        format!("SELECT * FROM {ledger} WHERE {condition} ORDER BY committed_at, load_id")
    }

    /// Asserts that the schema epoch is `epoch`, and that a migration is in progress exactly if `is_migrating`.
    pub fn assert_epoch(&self, epoch: u64, is_migrating: bool) -> Statement {
        let (ledger, migration) = (&self.name, if is_migrating { "NOT NULL" } else { "NULL" });
        let row_source =
            format!("{ledger} WHERE kind = 'lock' AND schema_epoch = {epoch} AND migration_json IS {migration}");
        Statement::Assert { kind: AssertionKind::Epoch, row_source, expected_count: 1 }
    }

    /// Asserts that no entry that matches `filter` was inserted or updated after `known_entries` were read.
    pub fn assert_ledger_unchanged(&self, filter: &LedgerFilter, known_entries: &[LedgerEntry]) -> Statement {
        let last_commit_number = known_entries.iter().map(|entry| entry.commit_number).max().unwrap_or(0);
        let condition = filter.format_condition(self.dialect);
        let row_source = format!("{} WHERE {condition} AND commit_number > {last_commit_number}", self.name);
        Statement::Assert { kind: AssertionKind::Ledger, row_source, expected_count: 0 }
    }

    /// Inserts `entries`, or returns `None` if there are none. If `checks_table` is true, also records whether the
    /// table is empty at that point. Requires the lock.
    pub fn insert_entries(&self, entries: &[LedgerEntry], checks_table: bool) -> Option<Statement> {
        let Self { name: ledger, table, dialect, .. } = self;
        let rows: Vec<_> = entries.iter().map(|entry| encode_entry(entry, *dialect)).collect();
        let columns = join_with_commas(rows.first()?.iter().map(|(name, _)| name));
        let tuples = rows.iter().map(|row| format!("({})", join_with_commas(row.iter().map(|(_, value)| value))));
        let was_empty = match checks_table {
            true => format!("(SELECT 1 - COUNT(*) FROM (SELECT 1 AS one FROM {table} LIMIT 1) AS first_row)"),
            false => "0".to_owned(),
        };
        Some(Statement::Sql(format!(
            "INSERT INTO {ledger} ({columns}, commit_number, committed_at, table_was_empty) \
             SELECT v.*, l.commit_number, l.committed_at, {was_empty} \
             FROM (VALUES {}) AS v CROSS JOIN {ledger} AS l WHERE l.kind = 'lock'",
            join_with_commas(tuples)
        )))
    }

    /// Sets the `kind` of `entries`, or deletes them if `kind` is `None`. Returns `None` if there are no entries.
    /// Requires the lock.
    pub fn update_entry_kind<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a LedgerEntry>,
        kind: Option<LedgerEntryKind>,
    ) -> Option<Statement> {
        let load_ids = self.dialect.quote_literal_list(entries.into_iter().map(|entry| &entry.load_id));
        let (ledger, commit_number) = (&self.name, self.select_lock_column("commit_number"));
        let change = match kind.map(|kind| self.dialect.quote_literal(kind.as_str())) {
            Some(kind) => format!("UPDATE {ledger} SET kind = {kind}, commit_number = {commit_number}"),
            None => format!("DELETE FROM {ledger}"),
        };
        (!load_ids.is_empty()).then(|| Statement::Sql(format!("{change} WHERE load_id IN ({load_ids})")))
    }

    /// Adds the rows that are about to be superseded to their loads' `rows_displaced`. Requires the lock.
    ///
    /// `row_source` is a `FROM` clause, with an optional `WHERE`, that yields each such row once with the alias `t`.
    pub fn record_displaced_rows(&self, row_source: &str) -> Statement {
        Statement::Sql(format!(
            "UPDATE {} SET rows_displaced = rows_displaced + c.row_count FROM (SELECT t._load_id AS displaced_id, \
             COUNT(*) AS row_count FROM {row_source} GROUP BY t._load_id) AS c WHERE load_id = c.displaced_id",
            self.name
        ))
    }

    /// Increments the epoch and stores `schema` and `migration`, where `None` clears the value. Requires the lock.
    pub fn advance_epoch(&self, schema: Option<&TableSchema>, migration: Option<&MigrationRecord>) -> Statement {
        let (ledger, schema, migration) = (&self.name, self.encode_json(schema), self.encode_json(migration));
        Statement::Sql(format!(
            "UPDATE {ledger} SET schema_epoch = schema_epoch + 1, schema_json = {schema}, migration_json = {migration} \
             WHERE kind = 'lock'"
        ))
    }

    /// Clears the recorded schema of a table that was dropped. Requires the lock.
    pub fn clear_schema(&self) -> Statement {
        self.advance_epoch(None, None)
    }

    /// Marks the migration of `epoch` as finished. Has no effect in a later epoch, so it does not require the lock.
    pub fn clear_migration(&self, epoch: u64) -> Statement {
        let ledger = &self.name;
        Statement::Sql(format!(
            "UPDATE {ledger} SET migration_json = NULL WHERE kind = 'lock' AND schema_epoch = {epoch}"
        ))
    }

    fn encode_json(&self, value: Option<&impl Serialize>) -> Literal {
        let json = value.map(|value| serde_json::to_string(value).expect("a schema has no map with non-string keys"));
        json.map(|json| self.dialect.quote_literal(&json)).into()
    }
}
