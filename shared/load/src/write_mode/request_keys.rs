//! `replace` on a key that a fetch's `for_each` provides: a response with no records deletes the rows of its key.
//!
//! An empty response leaves no row that could supersede a late, older load, so a table beside the ledger records it.

use snowchute_model::{ColumnType, column_names};
use snowchute_warehouse::{
    AssertionKind, CopyStatement, Ident, SqlColumn, Statement, TableKind, join_with, join_with_commas,
};

use super::child_rows::ChildRows;
use super::recency::Recency;
use super::statements::{build_copy, displace_rows, list_staged_metadata, stage_in_temporary_table};
use super::strategy::StagedBatch;
use crate::schema::METADATA_COLUMNS;
use crate::table::Table;

/// The staged column that has a hash of the key's values, as formatted in the request.
pub const SCOPE_COLUMN: &str = "snowchute_scope";

/// Builds the statements for the keys that a batch requested.
pub(super) struct RequestKeys<'a> {
    table: &'a Table,
    children: ChildRows<'a>,
    /// The key columns. Empty if the table lacks one of them, and therefore has no row to delete.
    key: Vec<SqlColumn>,
    /// The temporary table of staged rows, or `None` if the batch has no rows.
    staged_table: Option<&'a Ident>,
    /// Fills a temporary table with a row for each requested key.
    copy: CopyStatement,
    /// A temporary table with the requested keys for which their load has no row.
    empty_table: Ident,
}

impl<'a> RequestKeys<'a> {
    /// Returns `None` if no load of `batch` has staged its requested keys.
    pub fn new(batch: &StagedBatch<'a>, key_names: &[String]) -> Option<Self> {
        let (table, dialect) = (batch.table, batch.table.dialect);
        let table_columns = batch.schema.to_sql_columns(dialect);
        let find_column = |name: &String| table_columns.iter().find(|column| column.name == *name).cloned();
        let key = key_names.iter().map(find_column).collect::<Option<Vec<_>>>().unwrap_or_default();
        let scope_column = dialect.build_columns(&[(SCOPE_COLUMN, ColumnType::TEXT)]);
        let columns = [key.clone(), scope_column, list_staged_metadata(dialect)].concat();
        let relations = batch.loads.iter().map(|load| &load.request_keys);
        let copy = build_copy(&table.generate_temporary_name("requested"), &columns, relations)?;
        Some(Self {
            table,
            children: batch.get_children(),
            key,
            staged_table: batch.staged_table,
            copy,
            empty_table: table.generate_temporary_name("empty"),
        })
    }

    /// Returns the statements that run before the transaction.
    pub fn prepare_tables(&self) -> Vec<Statement> {
        let Self { table, copy, empty_table, .. } = self;
        let mut statements = Vec::from(stage_in_temporary_table(table.dialect, copy.clone()));
        statements.extend(create_empty_keys_table(table));
        statements.push(table.dialect.build_create_table(TableKind::Temporary, empty_table, &copy.columns));
        let mut query = format!("SELECT w.* FROM {} AS w", copy.table);
        if let Some(staged_table) = self.staged_table {
            let columns: Vec<String> = self.key.iter().map(|column| column.quoted.to_string()).collect();
            query += &format!(
                " LEFT JOIN (SELECT DISTINCT {}, _load_id FROM {staged_table}) AS t \
                 ON {} AND t._load_id = w._load_id WHERE t._load_id IS NULL",
                join_with_commas(&columns),
                self.format_key_match()
            );
            statements.push(Statement::CreateIndex { table: staged_table.clone(), columns });
        }
        statements.push(Statement::Sql(format!("INSERT INTO {empty_table} {query}")));
        statements
    }

    /// Returns the statements that run under the lock, before the staged rows are ranked.
    ///
    /// Without `allow_empty`, they fail with [`AssertionKind::EmptyKey`] if they would delete rows of the table.
    pub fn apply_empty_keys(&self, allow_empty: bool) -> Vec<Statement> {
        let is_newer = Recency::from_staged_row("w", self.table).format_is_after(&Recency::from_table_row("t"));
        let mut statements = Vec::from(self.record_empty_keys(&is_newer));
        statements.extend(self.staged_table.map(|staged_table| self.exclude_outdated_rows(staged_table)));
        if self.key.is_empty() {
            return statements;
        }
        let (Self { table, empty_table, .. }, dialect) = (self, self.table.dialect);
        let condition = format!("{} AND {is_newer}", self.format_key_match());
        let row_source =
            format!("{empty_table} AS w {} {} AS t ON {condition}", dialect.get_join_keywords(), table.name);
        if allow_empty {
            // Several loads of the batch may empty one key, and its rows must be counted once.
            let distinct_rows = format!("(SELECT DISTINCT t._load_id, t._source_row FROM {row_source}) AS t");
            let delete = dialect.build_delete_matching(&table.name, empty_table.as_sql(), &condition);
            statements.extend(displace_rows(self.children, &distinct_rows, delete));
        } else {
            statements.push(Statement::Assert { kind: AssertionKind::EmptyKey, row_source, expected_count: 0 });
        }
        statements
    }

    /// Adds the batch's empty keys to the permanent table of emptied keys, replacing older records of them.
    fn record_empty_keys(&self, is_newer: &str) -> [Statement; 2] {
        let Self { table, empty_table, .. } = self;
        let condition = format!("t.{SCOPE_COLUMN} = w.{SCOPE_COLUMN} AND {is_newer}");
        let columns = format!("{SCOPE_COLUMN}, _source, _source_time, _load_id");
        let commit_time = table.ledger.select_lock_column("committed_at");
        [
            table.dialect.build_delete_matching(&table.empty_keys, empty_table.as_sql(), &condition),
            format!(
                "INSERT INTO {} ({columns}, _loaded_at) SELECT {columns}, {commit_time} FROM {empty_table}",
                table.empty_keys
            ),
        ]
        .map(Statement::Sql)
    }

    /// Deletes the staged rows whose key a newer load has emptied.
    fn exclude_outdated_rows(&self, staged_table: &Ident) -> Statement {
        let (table, dialect) = (self.table, self.table.dialect);
        let is_later = Recency::from_table_row("e").format_is_after(&Recency::from_staged_row("r", table));
        let outdated_keys = format!(
            "(SELECT r.* FROM {} AS r {} {} AS e ON e.{SCOPE_COLUMN} = r.{SCOPE_COLUMN} AND {is_later})",
            self.copy.table,
            dialect.get_join_keywords(),
            table.empty_keys
        );
        let condition = format!("{} AND t._load_id = w._load_id", self.format_key_match());
        Statement::Sql(dialect.build_delete_matching(staged_table, &outdated_keys, &condition))
    }

    fn format_key_match(&self) -> String {
        let format_match = |SqlColumn { quoted, column_type, .. }: &SqlColumn| {
            format!("{} = w.{quoted}", self.table.dialect.to_comparable(&format!("t.{quoted}"), *column_type))
        };
        join_with(" AND ", self.key.iter().map(format_match))
    }
}

/// Returns the statements that create the table of emptied keys, unless it exists.
pub fn create_empty_keys_table(table: &Table) -> [Statement; 2] {
    let metadata = METADATA_COLUMNS.into_iter().filter(|(name, _)| *name != column_names::SOURCE_ROW);
    let columns: Vec<_> = [(SCOPE_COLUMN, ColumnType::TEXT)].into_iter().chain(metadata).collect();
    [
        table.dialect.build_create_table(
            TableKind::IfNotExists,
            &table.empty_keys,
            &table.dialect.build_columns(&columns),
        ),
        Statement::CreateIndex { table: table.empty_keys.clone(), columns: vec![SCOPE_COLUMN.to_owned()] },
    ]
}
