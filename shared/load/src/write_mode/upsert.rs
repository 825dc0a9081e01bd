//! The last-write-wins statements of `replace` and `merge`: for each key, the table retains the newest source's rows.
//!
//! The staged rows and the table's rows with the same keys are ranked together. If a staged row ranks first, the
//! table's rows for that key are deleted and it is inserted. The result therefore does not depend on the order of
//! loading.

use snowchute_config::RowRanking;
use snowchute_model::ColumnType;
use snowchute_warehouse::{
    AssertionKind, Ident, LiteralList, SqlColumn, Statement, TableKind, join_with, join_with_commas,
};

use super::child_rows::ChildRows;
use super::recency::Recency;
use super::statements::{displace_rows, record_loaded_rows};
use super::strategy::{StagedBatch, WritePlan};
use crate::table::Table;

/// What is ranked against the other candidates for a key.
#[derive(Clone, Copy)]
pub(super) enum RankingUnit {
    /// A single row.
    Row,
    /// All rows that one load has for the key.
    Load,
}

pub(super) struct UpsertPlan<'a> {
    table: &'a Table,
    children: ChildRows<'a>,
    staged_table: &'a Ident,
    /// The temporary table that has the key, load id and row number of each staged candidate that ranks first.
    latest_rows: Ident,
    key: Vec<&'a SqlColumn>,
    order_by: Vec<&'a SqlColumn>,
    unit: RankingUnit,
}

impl<'a> UpsertPlan<'a> {
    /// Returns `None` if `batch` has no rows. The converter has refused any load that lacks a key column.
    pub fn new(batch: &StagedBatch<'a>, ranking: &RowRanking, unit: RankingUnit) -> Option<Self> {
        let find_column = |name: &String| batch.staged_columns.iter().find(|column| column.name == *name);
        Some(Self {
            table: batch.table,
            children: batch.get_children(),
            staged_table: batch.staged_table?,
            latest_rows: batch.table.generate_temporary_name("latest"),
            key: ranking.key.iter().filter_map(find_column).collect(),
            order_by: ranking.order_by.iter().filter_map(find_column).collect(),
            unit,
        })
    }

    pub fn plan_writes(&self) -> WritePlan {
        let counted_rows = match self.unit {
            RankingUnit::Row => format!("{} AS w", self.latest_rows),
            RankingUnit::Load => self.format_inserted_rows(),
        };
        WritePlan {
            preparation: self.prepare_tables(),
            before_insert: self.rank_and_delete_rows(),
            filtered_rows: Some(self.format_inserted_rows()),
            is_observed: false,
            after_insert: vec![record_loaded_rows(self.table, &counted_rows, "w.load_id")],
        }
    }

    /// Asserts that no key has rows from two of the sources whose loads are `load_ids`, staged or in the table.
    pub fn assert_distinct_keys(&self, load_ids: &LiteralList) -> Statement {
        let values = format_select_list(self.list_key_values("").into_iter().zip(self.list_key_aliases()));
        let select_rows =
            |table: &Ident| format!("SELECT {values}, _source FROM {table} WHERE _load_id IN ({load_ids})");
        let row_source = format!(
            "(SELECT 1 AS one FROM ({} UNION ALL {}) AS parts \
             GROUP BY {} HAVING COUNT(DISTINCT _source) > 1) AS shared",
            select_rows(self.staged_table),
            select_rows(&self.table.name),
            join_with_commas(self.list_key_aliases()),
        );
        Statement::Assert { kind: AssertionKind::SiblingPart, row_source, expected_count: 0 }
    }

    /// Lists the aliases of the key columns in the ranking query and in `latest_rows`.
    fn list_key_aliases(&self) -> Vec<String> {
        (0..self.key.len()).map(|index| format!("key_{index}")).collect()
    }

    /// Lists the comparable expressions of the key columns. `qualifier` is empty, or a table alias and a dot.
    fn list_key_values(&self, qualifier: &str) -> Vec<String> {
        let format_value = |column: &&SqlColumn| {
            self.table.dialect.to_comparable(&format!("{qualifier}{}", column.quoted), column.column_type)
        };
        self.key.iter().map(format_value).collect()
    }

    /// Lists the conditions that the row aliased `row_alias` has the same key as the row `w`.
    fn list_key_conditions(&self, row_alias: &str) -> Vec<String> {
        let pairs = self.list_key_values(&format!("{row_alias}.")).into_iter().zip(self.list_key_aliases());
        let format_condition = |(value, alias): (String, String)| match (self.unit, self.key.len()) {
            // Such a key is never null, and Snowflake prunes micro-partitions by the values of an equi-join.
            (RankingUnit::Row, 1) => format!("{value} = w.{alias}"),
            _ => self.table.dialect.build_null_safe_equals(&value, &format!("w.{alias}")),
        };
        pairs.map(format_condition).collect()
    }

    /// Lists the expression and alias of each sort key that `order_by` requires, for the row `t`.
    fn list_order_columns(&self) -> Vec<(String, String)> {
        let list_sort_keys = |column: &SqlColumn| {
            self.table.dialect.build_sort_keys(&format!("t.{}", column.quoted), column.column_type)
        };
        let sort_keys = self.order_by.iter().copied().flat_map(list_sort_keys);
        sort_keys.enumerate().map(|(index, value)| (value, format!("order_{index}"))).collect()
    }

    fn prepare_tables(&self) -> Vec<Statement> {
        let (dialect, aliases) = (self.table.dialect, self.list_key_aliases());
        let key = aliases.iter().zip(&self.key).map(|(alias, column)| (alias.as_str(), column.column_type));
        let columns: Vec<_> = key.chain([("load_id", ColumnType::TEXT), ("source_row", ColumnType::Integer)]).collect();
        let mut lookup_columns = match self.unit {
            RankingUnit::Row => vec!["source_row".to_owned()],
            RankingUnit::Load => aliases.clone(),
        };
        lookup_columns.push("load_id".to_owned());
        let mut statements = vec![
            dialect.build_create_table(TableKind::Temporary, &self.latest_rows, &dialect.build_columns(&columns)),
            Statement::CreateIndex { table: self.latest_rows.clone(), columns: lookup_columns },
        ];
        if !self.key.is_empty() {
            statements
                .push(Statement::CreateIndex { table: self.table.name.clone(), columns: self.list_key_values("") });
        }
        statements
    }

    /// Fills `latest_rows`, and deletes the table's rows that they supersede.
    fn rank_and_delete_rows(&self) -> Vec<Statement> {
        let (dialect, table, Self { staged_table, latest_rows, .. }) = (self.table.dialect, &self.table.name, self);
        let (existing_rows, superseded_rows, delete);
        if self.key.is_empty() {
            existing_rows = format!("{table} AS t");
            superseded_rows = format!("{table} AS t WHERE EXISTS (SELECT 1 FROM {latest_rows})");
            delete = format!("DELETE FROM {table} WHERE EXISTS (SELECT 1 FROM {latest_rows})");
        } else {
            let (join, condition) = (dialect.get_join_keywords(), join_with(" AND ", self.list_key_conditions("t")));
            let key_names = self.key.iter().map(|column| column.quoted.to_string());
            let keys = format_select_list(key_names.zip(self.list_key_aliases()));
            existing_rows =
                format!("(SELECT DISTINCT {keys} FROM {staged_table}) AS w {join} {table} AS t ON {condition}");
            superseded_rows = format!("{latest_rows} AS w {join} {table} AS t ON {condition}");
            delete = dialect.build_delete_matching(table, latest_rows.as_sql(), &condition);
        }
        [vec![self.rank_rows(&existing_rows)], displace_rows(self.children, &superseded_rows, delete)].concat()
    }

    /// Inserts into `latest_rows` the staged candidates that rank above all others, including `existing_rows`.
    fn rank_rows(&self, existing_rows: &str) -> Statement {
        let key_aliases = self.list_key_aliases();
        let partition = match key_aliases.is_empty() {
            true => String::new(),
            false => format!("PARTITION BY {} ", join_with_commas(&key_aliases)),
        };
        let order_columns = self.list_order_columns();
        let sort_aliases = order_columns.iter().map(|(_, alias)| alias.as_str()).chain(Recency::ALIASES);
        let newest_first =
            join_with_commas(sort_aliases.chain(["source_row"]).map(|alias| format!("{alias} DESC NULLS LAST")));
        let columns = join_with_commas(key_aliases.iter().map(String::as_str).chain(["load_id", "source_row"]));
        Statement::Sql(format!(
            "INSERT INTO {} ({columns}) SELECT {columns} FROM (\
             SELECT {columns}, is_staged, ROW_NUMBER() OVER ({partition}ORDER BY {newest_first}) AS row_rank \
             FROM ({} UNION ALL {}) AS candidates) AS ranked WHERE row_rank = 1 AND is_staged = 1",
            self.latest_rows,
            self.select_candidates(&format!("{} AS t", self.staged_table), true),
            self.select_candidates(existing_rows, false),
        ))
    }

    /// Returns the query for the ranking candidates among the rows of `row_source`, which is aliased `t`.
    fn select_candidates(&self, row_source: &str, is_staged: bool) -> String {
        let key_values = self.list_key_values("t.");
        let recency = if is_staged { Recency::from_staged_row("t", self.table) } else { Recency::from_table_row("t") };
        let mut row_columns = self.list_order_columns();
        row_columns.push(("t._source_row".to_owned(), "source_row".to_owned()));
        let group_by = match self.unit {
            // Grouping only reduces the candidates, and the maxima of several columns may come from different rows.
            RankingUnit::Load if self.order_by.len() <= 1 => {
                row_columns.iter_mut().for_each(|(value, _)| *value = format!("MAX({value})"));
                let loaded_at = (!is_staged).then_some("t._loaded_at");
                let source_columns = ["t._source_time", "t._source", "t._load_id"].into_iter().chain(loaded_at);
                format!(" GROUP BY {}", join_with_commas(key_values.iter().map(String::as_str).chain(source_columns)))
            }
            RankingUnit::Load | RankingUnit::Row => String::new(),
        };
        let key_columns = key_values.into_iter().zip(self.list_key_aliases());
        let columns =
            format_select_list(key_columns.chain(recency.list_aliased_columns(self.table.dialect)).chain(row_columns));
        format!("SELECT {columns}, {} AS is_staged FROM {row_source}{group_by}", u8::from(is_staged))
    }

    /// Returns the FROM clause of the staged rows that rank first, aliased `s`.
    fn format_inserted_rows(&self) -> String {
        let mut conditions = match self.unit {
            RankingUnit::Row => vec!["s._source_row = w.source_row".to_owned()],
            RankingUnit::Load => self.list_key_conditions("s"),
        };
        conditions.push("s._load_id = w.load_id".to_owned());
        let (join, condition) = (self.table.dialect.get_join_keywords(), join_with(" AND ", conditions));
        format!("{} AS s {join} {} AS w ON {condition}", self.staged_table, self.latest_rows)
    }
}

/// Formats pairs of an expression and its alias.
fn format_select_list(columns: impl Iterator<Item = (String, String)>) -> String {
    join_with_commas(columns.map(|(value, alias)| format!("{value} AS {alias}")))
}
