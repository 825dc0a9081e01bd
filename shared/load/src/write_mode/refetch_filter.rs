//! Deduplicates the records that an `append` fetch returns again. The statements run under the lock, before the insert.
//!
//! A record equals a stored one if all its own fields and `for_each` values are equal. Equal records are counted, so
//! two in one response are both loaded. An incremental fetch is compared with all of the pipeline's rows, and any other
//! fetch only with the rows of its slot.

use snowchute_config::{Delivery, FetchSource};
use snowchute_core::manifest::{self, FULL_REFRESH_SUFFIX, MANIFESTS_PREFIX};
use snowchute_model::{ColumnType, FieldOrigin, column_names};
use snowchute_warehouse::{Ident, SqlColumn, Statement, join_with, join_with_commas};

use super::statements::{delete_superseded_rows, record_loaded_rows};
use super::strategy::{StagedBatch, WritePlan};

pub(super) struct RefetchFilter<'a> {
    batch: &'a StagedBatch<'a>,
    fetch: &'a FetchSource,
    staged_table: &'a Ident,
    compared_columns: Vec<&'a SqlColumn>,
    /// The column whose values select the stored rows to compare with. If it is `None`, all rows are compared.
    scope: Option<&'a SqlColumn>,
}

impl<'a> RefetchFilter<'a> {
    /// Returns `None` if `batch` has no fetched rows, or if they cannot be compared with the table's.
    pub fn new(batch: &'a StagedBatch<'a>) -> Option<Self> {
        let (pipeline, fetch, staged_table) = (batch.pipeline, batch.pipeline.source.as_fetch()?, batch.staged_table?);
        let incremental = fetch.request.incremental.as_ref();
        // The embedded warehouse commits a Snowpipe pipeline's loads, and must produce the same rows as a pipe.
        if pipeline.delivery != Delivery::Transaction || (incremental.is_none() && !batch.schema.has_all_metadata()) {
            return None;
        }
        let is_compared = |column: &&SqlColumn| {
            let converted = batch.loads.iter().flat_map(|load| &load.summary.columns).map(|staged| &staged.column);
            let field =
                converted.filter(|staged| staged.name == column.name).find_map(|staged| staged.source_field.as_ref());
            field.is_some_and(|field| match field.origin {
                FieldOrigin::Record | FieldOrigin::Nested | FieldOrigin::Alias | FieldOrigin::Position => true,
                FieldOrigin::Capture if field.text == column_names::CHILDREN_HASH => true,
                FieldOrigin::Capture => fetch.request.for_each.contains_key(&field.text),
                // Envelope fields, such as a count or a next-page link, differ between responses.
                FieldOrigin::Parent => false,
            })
        };
        let compared_columns = batch.staged_columns.iter().filter(is_compared).collect();
        let scope_name =
            incremental.map_or(column_names::SOURCE_TIME.to_owned(), |cursor| pipeline.get_cursor_column(cursor));
        let is_scope = |column: &&SqlColumn| column.name == scope_name && column.column_type != ColumnType::Json;
        Some(Self { batch, fetch, staged_table, compared_columns, scope: batch.staged_columns.iter().find(is_scope) })
    }

    /// Returns a plan that deletes all but the new records from the staged table, and inserts those.
    pub fn plan_writes(&self) -> WritePlan {
        let (table, staged_table, mut plan) = (self.batch.table, self.staged_table, WritePlan::default());
        if let Some(scope) = self.scope {
            let columns = vec![scope.quoted.to_string()];
            plan.preparation.push(Statement::CreateIndex { table: table.name.clone(), columns });
        }
        if self.batch.schema.has_all_metadata() {
            let replaced_ids = self.select_replaced_loads();
            if self.batch.loads.iter().any(|load| load.entry.source_name.ends_with(FULL_REFRESH_SUFFIX)) {
                plan.before_insert
                    .extend(delete_superseded_rows(self.batch, &format!("t._load_id IN ({replaced_ids})")));
            }
            let delete = format!("DELETE FROM {staged_table} WHERE _load_id IN ({replaced_ids})");
            plan.before_insert.push(Statement::Sql(delete));
        }
        plan.before_insert.extend((!self.compared_columns.is_empty()).then(|| self.delete_stored_records()));
        plan.before_insert.push(record_loaded_rows(table, staged_table.as_sql(), column_names::LOAD_ID));
        plan.filtered_rows = Some(format!("{staged_table} AS s"));
        plan
    }

    fn is_incremental(&self) -> bool {
        self.fetch.request.incremental.is_some()
    }

    /// Returns the condition that the source name in `column` is a manifest of this pipeline.
    fn format_is_pipeline_manifest(&self, column: &str) -> String {
        let compare_prefix = |prefix: &str, operator: &str| {
            format!(
                "SUBSTR({column}, 1, {}) {operator} {}",
                prefix.len(),
                self.batch.table.dialect.quote_literal(prefix)
            )
        };
        let other_feeds = self.fetch.other_feeds.same_table.iter();
        let exclusions = other_feeds.map(|feed| compare_prefix(&manifest::get_feed_prefix(feed), "<>"));
        join_with(" AND ", [compare_prefix(MANIFESTS_PREFIX, "=")].into_iter().chain(exclusions))
    }

    /// Returns the query for the ids of the loads that precede a full refresh. Manifests are ordered by file name,
    /// regardless of their feed.
    fn select_replaced_loads(&self) -> String {
        let (ledger, dialect) = (&self.batch.table.ledger.name, self.batch.table.dialect);
        let [earlier, refresh] = ["l.source_name", "f.source_name"];
        // A request with `{slot}` returns only that slot's records, even without a cursor.
        let replaces_all_slots = self.is_incremental() && !self.fetch.request.depends_on_slot();
        format!(
            "SELECT l.load_id FROM {ledger} AS f {} {ledger} AS l ON l.source_time {} f.source_time \
             WHERE f.kind = 'loaded' AND {refresh} LIKE '%{FULL_REFRESH_SUFFIX}' AND {} < {} AND {} AND {}",
            dialect.get_join_keywords(),
            if replaces_all_slots { "<=" } else { "=" },
            dialect.build_file_name(earlier, MANIFESTS_PREFIX),
            dialect.build_file_name(refresh, MANIFESTS_PREFIX),
            self.format_is_pipeline_manifest(earlier),
            self.format_is_pipeline_manifest(refresh),
        )
    }

    /// Returns the expression by which `column` is compared. Earlier loads may have stored a timestamp at another
    /// offset, except in `_source_time`, which is always in UTC.
    fn format_compared_value(&self, column: &SqlColumn) -> String {
        match column.column_type {
            ColumnType::TimestampTz(_) if column.name != column_names::SOURCE_TIME => {
                self.batch.table.dialect.build_instant_key(column.quoted.as_sql())
            }
            _ => column.quoted.to_string(),
        }
    }

    /// Returns the union of the staged and the stored rows that can be equal.
    fn select_candidates(&self) -> String {
        let (table, staged_table) = (self.batch.table, self.staged_table);
        let values = self.compared_columns.iter().map(|column| self.format_compared_value(column));
        let values = join_with_commas(values.enumerate().map(|(index, value)| format!("{value} AS value_{index}")));
        let scope = self.scope.map_or("0".to_owned(), |scope| self.format_compared_value(scope));
        let columns = format!("{values}, {scope} AS scope_value");
        let (staged_filter, mut stored_filter) = match self.scope {
            _ if !self.is_incremental() => {
                (self.format_is_refetched_slot(&scope), self.format_is_refetched_slot(&scope))
            }
            Some(_) => {
                ("1 = 1".to_owned(), format!("({scope} IN (SELECT {scope} FROM {staged_table}) OR {scope} IS NULL)"))
            }
            None => ("1 = 1".to_owned(), "1 = 1".to_owned()),
        };
        let mut stored_load_id = "''";
        if self.batch.schema.has_all_metadata() {
            stored_load_id = column_names::LOAD_ID;
            stored_filter += &format!(" AND {}", self.format_is_pipeline_manifest(column_names::SOURCE));
        }
        format!(
            "SELECT {columns}, _load_id AS load_id, _source_row AS source_row, 1 AS is_staged FROM {staged_table} \
             WHERE {staged_filter} UNION ALL SELECT {columns}, {stored_load_id}, 0, 0 FROM {} WHERE {stored_filter}",
            table.name
        )
    }

    /// Returns the condition that `slot_time` is a slot of the batch that has several loads. Most slots have one load,
    /// and then no row needs to be compared.
    fn format_is_refetched_slot(&self, slot_time: &str) -> String {
        let table = self.batch.table;
        let slots = self.batch.loads.iter().map(|load| table.dialect.format_timestamp_literal(load.entry.source_time));
        format!(
            "{slot_time} IN (SELECT source_time FROM {} WHERE kind = 'loaded' AND source_time IN ({}) AND {} \
             GROUP BY source_time HAVING COUNT(*) > 1)",
            table.ledger.name,
            join_with_commas(slots),
            self.format_is_pipeline_manifest("source_name")
        )
    }

    /// Returns the condition that `column` is compared within a scope. `count` is the number of its values in each load.
    ///
    /// A field that has no value in a load may have been added to or removed from the API or the request, and is then
    /// not compared. If the batch has the field, it was not removed, so its nulls differ from stored values.
    fn format_is_compared(&self, column: &SqlColumn, count: &str) -> String {
        let mut summaries = self.batch.loads.iter().map(|load| &load.summary).filter(|summary| summary.rows_read > 0);
        let scope = "OVER (PARTITION BY scope_value)";
        match summaries.all(|summary| summary.columns.iter().any(|staged| staged.column.name == column.name)) {
            true => format!("MIN({count} + is_staged) {scope} > 0 OR MAX({count} * is_staged) {scope} = 0"),
            false => format!("MIN({count}) {scope} > 0"),
        }
    }

    /// Deletes the n-th of a load's equal records if the table, or an earlier load of the batch, has n of them.
    fn delete_stored_records(&self) -> Statement {
        let dialect = self.batch.table.dialect;
        let aliases: Vec<_> = (0..self.compared_columns.len()).map(|index| format!("value_{index}")).collect();
        let (mut counts, mut shared_values, mut uncompared_cases) = (Vec::new(), Vec::new(), Vec::new());
        for (alias, column) in aliases.iter().zip(&self.compared_columns) {
            counts.push(format!("COUNT({alias}) OVER (PARTITION BY scope_value, load_id) AS {alias}_count"));
            let is_compared = self.format_is_compared(column, &format!("{alias}_count"));
            shared_values.push(format!("CASE WHEN {is_compared} THEN {alias} END AS {alias}"));
            // Among records that are otherwise equal, those without an uncompared field are most likely stored.
            uncompared_cases.push(format!("WHEN c.{alias} IS NOT NULL AND NOT ({is_compared}) THEN 1"));
        }
        let (counts, shared_values) = (join_with_commas(counts), join_with_commas(shared_values));
        let uncompared_cases = join_with(" ", uncompared_cases);
        let record = format!("scope_value, {}", join_with_commas(&aliases));
        let mut occurrence = format!(
            "ROW_NUMBER() OVER (PARTITION BY {record}, CASE WHEN is_staged = 1 THEN load_id END \
             ORDER BY has_uncompared_value, source_row)"
        );
        // Equal records that have an id are a single record that moved to the next page during pagination.
        let id_index = self.compared_columns.iter().position(|column| column.name == "id");
        if let Some(index) = id_index.filter(|_| self.is_incremental()) {
            occurrence = format!("CASE WHEN {} IS NULL THEN {occurrence} ELSE 1 END", aliases[index]);
        }
        let repeated_rows = format!(
            "(SELECT load_id, source_row FROM (SELECT load_id, source_row, is_staged, ROW_NUMBER() OVER \
             (PARTITION BY {record}, occurrence ORDER BY is_staged, load_id, source_row) AS copy_number \
             FROM (SELECT {record}, load_id, source_row, is_staged, {occurrence} AS occurrence \
             FROM (SELECT {shared_values}, scope_value, load_id, source_row, is_staged, \
             CASE {uncompared_cases} ELSE 0 END AS has_uncompared_value \
             FROM (SELECT candidates.*, {counts} FROM ({}) AS candidates) AS c) AS comparable) AS counted) AS numbered \
             WHERE is_staged = 1 AND copy_number > 1)",
            self.select_candidates()
        );
        let condition = "t._load_id = w.load_id AND t._source_row = w.source_row";
        Statement::Sql(dialect.build_delete_matching(self.staged_table, &repeated_rows, condition))
    }
}
