//! Ranks a table's snapshots, so that the absence of a key from one is ordered against its rows in the others.
//!
//! Snapshots are ranked within their *scope*: the key values that their path provides. They rank by their source's
//! time, unless `order_by` proves that one was written late. Then they rank by their highest `order_by` values. A
//! lower value alone is no proof, because the row that had the highest value may have been deleted.

use snowchute_model::ColumnType::{self, Integer};
use snowchute_warehouse::{Ident, LiteralList, SqlColumn, Statement, TableKind, join_with_commas};

use super::layout::{Layout, assign_aliases, format_ascending};

const PRECEDING_ROWS: &str = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING";

pub(super) struct SnapshotOrder<'a> {
    layout: &'a Layout<'a>,
    /// The temporary table of the result, with a row for each snapshot:
    ///
    /// - `ordinal` is its rank, and `snapshot_time` is the time at which the keys that it lacks are deleted.
    /// - `next_ordinal` and `next_time` are those of the next complete snapshot of its scope.
    /// - `is_hidden` is set if a later snapshot of the same time corrects it.
    /// - `is_affected` is set if its scope is recomputed, and `is_late` if that needs all of the scope's snapshots.
    /// - `is_read` is set if it is new or `is_late`.
    pub sources: Ident,
    /// The temporary table that ranks each snapshot by time and by value. `is_uniform` is set if all its rows have the
    /// same value in the first `order_by` column.
    ranks: Ident,
    /// The temporary table with a row for each scope. `is_misdated` is set if its snapshots rank by value.
    scopes: Ident,
}

impl<'a> SnapshotOrder<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Self {
        let [sources, ranks, scopes] =
            ["sources", "ranks", "scopes"].map(|purpose| layout.table.generate_temporary_name(purpose));
        Self { layout, sources, ranks, scopes }
    }

    pub fn create_tables(&self) -> [Statement; 3] {
        let dialect = self.layout.dialect;
        let create_table = |name: &Ident, texts: &[&str], times: &[&str], integers: &[&str]| {
            let groups = [(texts, ColumnType::TEXT), (times, self.layout.validity_type), (integers, Integer)];
            let columns = groups.into_iter().flat_map(|(names, kind)| names.iter().map(move |name| (*name, kind)));
            dialect.build_create_table(TableKind::Temporary, name, &dialect.build_columns(&Vec::from_iter(columns)))
        };
        let rank_numbers = ["is_complete", "is_new", "is_uniform", "time_rank", "value_rank"];
        let source_numbers = ["ordinal", "next_ordinal", "is_hidden", "is_affected", "is_late", "is_read"];
        [
            create_table(&self.ranks, &["load_id", "scope", "tie_name"], &["source_time", "value_time"], &rank_numbers),
            create_table(&self.scopes, &["scope"], &[], &["is_affected", "is_late", "is_misdated"]),
            create_table(&self.sources, &["load_id", "scope"], &["snapshot_time", "next_time"], &source_numbers),
        ]
    }

    /// Fills `sources`. `new_load_ids` are the snapshots that are being added, or `None` to recompute every scope.
    pub fn rank_snapshots(&self, new_load_ids: Option<&LiteralList>) -> Vec<Statement> {
        let create_index = |table: &Ident, columns| Statement::CreateIndex { table: table.clone(), columns };
        let index_column = |column: &SqlColumn| {
            create_index(&self.layout.table.observations, vec!["_load_id".to_owned(), column.quoted.to_string()])
        };
        let mut statements: Vec<Statement> = self.layout.order_by.iter().map(index_column).collect();
        statements.extend([
            Statement::Sql(self.insert_ranks(new_load_ids)),
            create_index(&self.ranks, vec!["scope".to_owned(), "time_rank".to_owned()]),
            Statement::Sql(self.insert_scopes(new_load_ids.is_none())),
            Statement::Sql(self.insert_sources()),
            create_index(&self.sources, vec!["load_id".to_owned()]),
        ]);
        statements
    }

    fn insert_ranks(&self, new_load_ids: Option<&LiteralList>) -> String {
        let (layout, table) = (self.layout, self.layout.table);
        let select_bound = |function: &str, column: &SqlColumn| {
            let (name, observations) = (&column.quoted, &table.observations);
            format!("(SELECT {function}(o.{name}) FROM {observations} AS o WHERE o._load_id = s._load_id)")
        };
        let maxima: Vec<String> = layout.order_by.iter().map(|column| select_bound("MAX", column)).collect();
        let (maximum_columns, aliases) = assign_aliases("maximum", &maxima);
        let list_sort_keys =
            |(alias, column): (&String, &SqlColumn)| layout.dialect.build_sort_keys(alias, column.column_type);
        let recency = layout.list_recency_values("b");
        let (bounds, is_uniform, values) = match layout.order_by.first() {
            None => (String::new(), "1".to_owned(), recency[..2].to_vec()),
            Some(first) => (
                format!(", {maximum_columns}, {} AS minimum", select_bound("MIN", first)),
                format!(
                    "CASE WHEN {} = maximum_0 THEN 1 ELSE 0 END",
                    layout.dialect.to_comparable("minimum", first.column_type)
                ),
                aliases.iter().zip(&layout.order_by).flat_map(list_sort_keys).collect(),
            ),
        };
        let value_time = layout.find_time_column().map(|time| layout.cast_to_validity("maximum_0", time.column_type));
        format!(
            "INSERT INTO {} SELECT _load_id, scope, CASE WHEN is_dated = 1 THEN '' ELSE _source END, {}, {}, \
             is_complete, {}, {is_uniform}, ROW_NUMBER() OVER (ORDER BY scope, {}), \
             DENSE_RANK() OVER (ORDER BY scope, {}) FROM (SELECT s.*{bounds} FROM {} AS s) AS b",
            self.ranks,
            layout.format_source_time("b"),
            value_time.unwrap_or_else(|| "NULL".to_owned()),
            new_load_ids.map_or("0".to_owned(), |ids| format!("CASE WHEN _load_id IN ({ids}) THEN 1 ELSE 0 END")),
            format_ascending(&recency),
            format_ascending(&values),
            table.snapshots,
        )
    }

    fn insert_scopes(&self, is_late: bool) -> String {
        let (ranks, join, is_late) = (&self.ranks, self.layout.dialect.get_join_keywords(), u8::from(is_late));
        let mut findings = vec![
            format!(
                "SELECT scope, is_new + {is_late} AS is_affected, {is_late} AS is_late, 0 AS is_misdated FROM {ranks}"
            ),
            // A snapshot is not late if it is complete, and follows the others both by time and by value.
            format!(
                "SELECT n.scope, 0, 1, 0 FROM {ranks} AS n {join} {ranks} AS r ON r.scope = n.scope \
                 WHERE n.is_new = 1 AND (n.is_complete = 0 OR (r.time_rank > n.time_rank AND r.is_new = 0) \
                 OR (r.time_rank < n.time_rank AND r.value_rank + r.is_uniform > n.value_rank))"
            ),
        ];
        findings.extend(self.select_misdated_scopes().into_iter().flatten());
        format!(
            "INSERT INTO {} SELECT scope, MAX(is_affected), MAX(is_late), MAX(is_misdated) FROM ({}) AS findings \
             GROUP BY scope",
            self.scopes,
            findings.join(" UNION ALL ")
        )
    }

    /// Returns the queries for the scopes in which a snapshot has lower values than the one that was written before it,
    /// and either both are uniform, or it has an older row for a key. Returns `None` if there is no `order_by`.
    fn select_misdated_scopes(&self) -> Option<[String; 2]> {
        let (layout, ranks, join) = (self.layout, &self.ranks, self.layout.dialect.get_join_keywords());
        let observations = &layout.table.observations;
        let [value, earlier_value] = ["o", "e"].map(|row| layout.list_order_values(row).into_iter().next());
        let descents = format!(
            "SELECT r.scope, 0, 0, 1 FROM {ranks} AS r {join} {ranks} AS p \
             ON p.scope = r.scope AND p.time_rank = r.time_rank - 1 WHERE p.value_rank > r.value_rank"
        );
        let older_rows = format!(
            "SELECT 1 FROM {observations} AS o {join} {observations} AS e ON {} \
             WHERE o._load_id = r.load_id AND e._load_id = p.load_id AND {} < {}",
            layout.format_same_key("o", "e"),
            value?,
            earlier_value?,
        );
        Some([
            format!("{descents} AND r.is_uniform + p.is_uniform = 2"),
            format!("{descents} AND r.is_uniform + p.is_uniform < 2 AND EXISTS ({older_rows})"),
        ])
    }

    fn insert_sources(&self) -> String {
        let Self { sources, ranks, scopes, .. } = self;
        let numbered = format!(
            "SELECT r.*, c.is_affected, c.is_late, \
             ROW_NUMBER() OVER (ORDER BY r.scope, c.is_misdated * r.value_rank, r.time_rank) AS ordinal, \
             CASE WHEN r.is_uniform = 1 AND r.time_rank < MAX(r.is_complete * r.time_rank) \
             OVER (PARTITION BY r.value_rank, r.is_uniform, r.tie_name) THEN 1 ELSE 0 END AS is_hidden \
             FROM {ranks} AS r INNER JOIN {scopes} AS c ON c.scope = r.scope"
        );
        // A uniform value that is higher than all earlier ones is the snapshot's date.
        let linked = format!(
            "SELECT n.*, COALESCE(CASE WHEN is_uniform = 1 AND value_rank > COALESCE(MAX((1 - is_hidden) * value_rank) \
             OVER (PARTITION BY scope ORDER BY ordinal {PRECEDING_ROWS}), 0) THEN value_time END, source_time) \
             AS snapshot_time, MIN(CASE WHEN is_complete = 1 AND is_hidden = 0 THEN ordinal END) \
             OVER (PARTITION BY scope ORDER BY ordinal DESC {PRECEDING_ROWS}) AS next_ordinal FROM ({numbered}) AS n"
        );
        let columns =
            ["ordinal", "next_ordinal", "is_hidden", "is_affected", "is_late"].map(|name| format!("s.{name}"));
        format!(
            "INSERT INTO {sources} WITH linked AS ({linked}) \
             SELECT s.load_id, s.scope, s.snapshot_time, n.snapshot_time, {}, \
             CASE WHEN s.is_new + s.is_late > 0 THEN 1 ELSE 0 END \
             FROM linked AS s LEFT JOIN linked AS n ON n.ordinal = s.next_ordinal",
            join_with_commas(columns)
        )
    }
}
