//! Makes the table's rows for a set of keys equal to their computed versions, and changes no other row.
//!
//! A *version* has the key, the `load_id` and `source_row` of the observation whose values it has, `is_delete`, and the
//! derived columns. One with `is_delete` set has no row in the table, and is only counted.

use snowchute_model::{ColumnType, column_names};
use snowchute_warehouse::{Ident, LiteralList, SqlColumn, Statement, join_with_commas};

use super::layout::Layout;
use crate::write_mode::child_rows::ChildRows;
use crate::write_mode::statements::record_loaded_rows;

/// The condition that the table's row `t` has the values of the observation that the version `w` names.
const SAME_OBSERVATION: &str = "t._source_row = w.source_row AND t._load_id = w.load_id";

pub(super) struct TableUpdate<'a> {
    layout: &'a Layout<'a>,
    children: ChildRows<'a>,
    /// The temporary table of the distinct keys to update.
    pub keys: Ident,
    /// The temporary table of their versions. `is_new` is set if the table lacks the row, and `is_changed` if the row
    /// has other values in the derived columns.
    versions: Ident,
}

impl<'a> TableUpdate<'a> {
    pub fn new(layout: &'a Layout<'a>, children: ChildRows<'a>) -> Self {
        let [keys, versions] = ["keys", "versions"].map(|purpose| layout.table.generate_temporary_name(purpose));
        Self { layout, children, keys, versions }
    }

    pub fn create_tables(&self) -> [Statement; 2] {
        let (layout, integer) = (self.layout, ColumnType::Integer);
        let mut columns = vec![("load_id", ColumnType::TEXT), ("source_row", integer), ("is_delete", integer)];
        columns.extend(layout.derived_columns.iter().map(|column| (column.name.as_str(), column.column_type)));
        columns.extend([("is_new", integer), ("is_changed", integer)]);
        [layout.create_keyed_table(&self.keys, &[]), layout.create_keyed_table(&self.versions, &columns)]
    }

    /// Returns the statements that apply the result of `version_query`.
    pub fn apply_versions(&self, version_query: &str) -> Vec<Statement> {
        let (layout, versions) = (self.layout, &self.versions);
        let observation = ["_source_row", "_load_id"].map(str::to_owned);
        let mut statements = vec![
            self.compare_versions(version_query),
            Statement::CreateIndex { table: versions.clone(), columns: vec!["source_row".into(), "load_id".into()] },
        ];
        statements.extend(self.children.delete_children(&self.format_stale_rows()));
        statements.push(self.delete_stale_rows());
        statements.extend((!layout.derived_columns.is_empty()).then(|| self.update_changed_rows()));
        statements.push(self.insert_new_rows());
        let new_rows =
            format!("(SELECT w.load_id AS _load_id, w.source_row AS _source_row FROM {}) AS t", self.format_new_rows());
        statements.extend(self.children.restore_children(&new_rows));
        // SQLite builds an index faster than it fills one, so the first load creates it last.
        let columns = [layout.list_key_values(""), observation.into()].concat();
        statements.push(Statement::CreateIndex { table: layout.table.name.clone(), columns });
        statements
    }

    /// Counts the observations of `load_ids` that are versions as loaded. The others remain counted as superseded.
    pub fn record_row_counts(&self, load_ids: &LiteralList) -> Statement {
        let row_source = format!("{} AS w WHERE w.load_id IN ({load_ids})", self.versions);
        record_loaded_rows(self.layout.table, &row_source, "w.load_id")
    }

    fn compare_versions(&self, version_query: &str) -> Statement {
        let layout = self.layout;
        Statement::Sql(format!(
            "INSERT INTO {} SELECT w.*, CASE WHEN t._load_id IS NULL THEN 1 - w.is_delete ELSE 0 END, \
             CASE WHEN t._load_id IS NULL OR {} THEN 0 ELSE 1 END FROM ({version_query}) AS w \
             LEFT JOIN {} AS t ON {} AND {SAME_OBSERVATION}",
            self.versions,
            layout.format_columns_equal(layout.derived_columns.iter(), "t", "w"),
            layout.table.name,
            layout.format_key_match("t", "w"),
        ))
    }

    /// Returns the `FROM` clause of the rows to delete, which are aliased `t`.
    fn format_stale_rows(&self) -> String {
        let Self { layout, keys, versions, .. } = self;
        format!(
            "{keys} AS k {} {} AS t ON {} LEFT JOIN {versions} AS w ON {SAME_OBSERVATION} AND w.is_delete = 0 \
             WHERE w.load_id IS NULL",
            layout.dialect.get_join_keywords(),
            layout.table.name,
            layout.format_key_match("t", "k"),
        )
    }

    fn delete_stale_rows(&self) -> Statement {
        let (layout, dialect) = (self.layout, self.layout.dialect);
        let stale_rows = format!(
            "(SELECT k.*, t._load_id AS load_id, t._source_row AS source_row FROM {})",
            self.format_stale_rows()
        );
        // A row that no load wrote has nulls in these columns.
        let condition = format!(
            "{} AND {} AND {}",
            layout.format_key_match("t", "w"),
            dialect.build_null_safe_equals("t._source_row", "w.source_row"),
            dialect.build_null_safe_equals("t._load_id", "w.load_id"),
        );
        Statement::Sql(dialect.build_delete_matching(&layout.table.name, &stale_rows, &condition))
    }

    /// Also sets `_loaded_at`, so that an incremental reader sees that a version has ended or a key was deleted.
    fn update_changed_rows(&self) -> Statement {
        let layout = self.layout;
        let columns = layout.columns.iter().filter(|column| column.name == column_names::LOADED_AT);
        let assignments = columns
            .chain(&layout.derived_columns)
            .map(|column| format!("{} = {}", column.quoted, self.format_value(column)));
        Statement::Sql(layout.dialect.build_update_matching(
            &layout.table.name,
            &join_with_commas(assignments),
            &format!("(SELECT * FROM {} WHERE is_changed = 1)", self.versions),
            &format!("{} AND {SAME_OBSERVATION}", layout.format_key_match("t", "w")),
        ))
    }

    /// Returns the `FROM` clause of the versions to insert, which are aliased `w`.
    fn format_new_rows(&self) -> String {
        format!("(SELECT * FROM {} WHERE is_new = 1) AS w", self.versions)
    }

    fn insert_new_rows(&self) -> Statement {
        let (layout, table) = (self.layout, self.layout.table);
        let columns = || layout.columns.iter().chain(&layout.derived_columns);
        Statement::Sql(format!(
            "INSERT INTO {} ({}) SELECT {} FROM {} {} {} AS o ON o._load_id = w.load_id AND o._source_row = w.source_row",
            table.name,
            join_with_commas(columns().map(|column| &column.quoted)),
            join_with_commas(columns().map(|column| self.format_value(column))),
            self.format_new_rows(),
            layout.dialect.get_join_keywords(),
            table.observations,
        ))
    }

    /// Returns the value of `column` for the version `w`, whose observation is `o`.
    fn format_value(&self, column: &SqlColumn) -> String {
        if column.name == column_names::LOADED_AT {
            return column.cast_for_insert(&self.layout.table.ledger.select_lock_column("committed_at"));
        }
        let row = if self.layout.derived_columns.contains(column) { "w" } else { "o" };
        format!("{row}.{}", column.quoted)
    }
}
