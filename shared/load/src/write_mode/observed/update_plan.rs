//! The order of the statements that change a table's observations and then its rows.

use chrono::DateTime;
use snowchute_config::Mode;
use snowchute_model::column_names;
use snowchute_warehouse::{Ident, LiteralList, Statement, join_with_commas};

use super::history::History;
use super::latest_rows::select_latest_rows;
use super::layout::{Layout, format_descending};
use super::snapshot_keys::select_affected_keys;
use super::snapshot_order::SnapshotOrder;
use super::table_update::TableUpdate;
use crate::ledger::LedgerEntry;
use crate::schema::TableSchema;
use crate::table::Table;
use crate::write_mode::child_rows::ChildRows;
use crate::write_mode::strategy::WritePlan;

/// The loads whose observations one transaction adds and removes.
#[derive(Default)]
pub struct ObservationChange<'a> {
    /// The caller inserts their observations, between the plan's `before_insert` and `after_insert`.
    pub added: Vec<&'a LedgerEntry>,
    pub removed: Vec<&'a LedgerEntry>,
    /// Whether the table may differ from its observations in other keys too.
    pub recomputes_all_keys: bool,
}

/// Returns the plan that applies `change` by the write settings of `schema`. The transaction must assert the epoch in
/// which `schema` was read.
pub fn plan_table_update(table: &Table, schema: &TableSchema, change: &ObservationChange) -> WritePlan {
    let mut plan = WritePlan { is_observed: true, ..WritePlan::default() };
    let deletes = delete_observations(table, schema, &change.removed);
    let Some(layout) = Layout::new(table, schema) else { return WritePlan { after_insert: deletes, ..plan } };
    let children = ChildRows { table, schema };
    let is_snapshot = layout.settings.snapshot;
    // Without a snapshot, the keys that it lacks are no longer deleted, and it does not name them.
    let is_full = change.recomputes_all_keys || schema.needs_rebuild || (is_snapshot && !change.removed.is_empty());
    if !is_full && change.added.is_empty() && change.removed.is_empty() {
        return plan;
    }
    let (update, snapshot_order) =
        (TableUpdate::new(&layout, children), is_snapshot.then(|| SnapshotOrder::new(&layout)));
    let (keys, added_ids) = (&update.keys, list_load_ids(table, &change.added));
    let insert_keys = |query: String| Statement::Sql(format!("INSERT INTO {keys} {query}"));
    plan.preparation.extend(update.create_tables());
    if schema.needs_rebuild {
        plan.before_insert.extend(adopt_rows(&layout).into_iter().chain(children.adopt_rows()));
    }

    let statements = &mut plan.after_insert;
    statements.extend(create_observation_indexes(&layout));
    let all_keys = format!("SELECT DISTINCT {} FROM {} AS o", layout.select_key("o"), table.observations);
    if is_full {
        statements.push(insert_keys(all_keys));
    } else if !is_snapshot {
        let load_ids = list_load_ids(table, &[&change.added[..], &change.removed].concat());
        statements.push(insert_keys(format!("{all_keys} WHERE o._load_id IN ({load_ids})")));
    }
    statements.extend(deletes);
    if let Some(order) = &snapshot_order {
        plan.preparation.extend(order.create_tables());
        statements.extend(is_full.then(|| record_other_loads(table)));
        statements.extend(order.rank_snapshots((!is_full).then_some(&added_ids)));
        statements.extend((!is_full).then(|| insert_keys(select_affected_keys(&layout, &order.sources))));
    }

    let sources = snapshot_order.as_ref().map(|order| &order.sources);
    let version_query = if layout.settings.mode == Mode::Scd2 {
        let history = History::new(&layout, keys, sources);
        plan.preparation.push(history.create_events_table());
        statements.push(history.insert_events());
        history.select_versions()
    } else {
        select_latest_rows(&layout, keys, sources)
    };
    statements.extend(update.apply_versions(&version_query));
    statements.extend((!added_ids.is_empty()).then(|| update.record_row_counts(&added_ids)));
    if schema.needs_rebuild {
        let rebuilt_schema = TableSchema { needs_rebuild: false, ..schema.clone() };
        statements.push(table.ledger.advance_epoch(Some(&rebuilt_schema), None));
    }
    plan
}

fn list_load_ids(table: &Table, loads: &[&LedgerEntry]) -> LiteralList {
    table.dialect.quote_literal_list(loads.iter().map(|load| &load.load_id))
}

fn delete_observations(table: &Table, schema: &TableSchema, loads: &[&LedgerEntry]) -> Vec<Statement> {
    let load_ids = list_load_ids(table, loads);
    let build_delete = |name: &Ident| Statement::Sql(format!("DELETE FROM {name} WHERE _load_id IN ({load_ids})"));
    let tables = [&table.observations].into_iter().chain(schema.is_snapshot().then_some(&table.snapshots));
    tables.filter(|_| !loads.is_empty()).map(build_delete).collect()
}

fn create_observation_indexes(layout: &Layout) -> [Statement; 2] {
    let mut key = layout.list_key_values("");
    key.extend(layout.settings.snapshot.then(|| column_names::LOAD_ID.to_owned()));
    let identity = [column_names::LOAD_ID, column_names::SOURCE_ROW].map(str::to_owned).into();
    [key, identity].map(|columns| Statement::CreateIndex { table: layout.table.observations.clone(), columns })
}

/// Copies the table's rows to its observations if there are none, as after a change of `mode`. A row that no load wrote
/// first gets an empty `_load_id`, a number, and a time before that of any source.
fn adopt_rows(layout: &Layout) -> [Statement; 2] {
    let (Table { name, observations, .. }, dialect) = (layout.table, layout.dialect);
    let is_adopted = format!("{} AND NOT EXISTS (SELECT 1 FROM {observations})", layout.format_has_key("t"));
    let numbered_keys = format!(
        "(SELECT k.*, ROW_NUMBER() OVER (ORDER BY {}) AS source_row \
         FROM (SELECT DISTINCT {} FROM {name} AS t WHERE t._load_id IS NULL AND {is_adopted}) AS k)",
        layout.format_key_aliases(),
        layout.select_key("t"),
    );
    let time_column = layout.columns.iter().filter(|column| column.name == column_names::SOURCE_TIME);
    let earliest_time = dialect.format_timestamp_literal(DateTime::UNIX_EPOCH).to_string();
    let times = time_column.map(|column| format!("{} = {}", column.quoted, column.cast_for_insert(&earliest_time)));
    let assignments = join_with_commas(times.chain(["_load_id = '', _source_row = w.source_row".to_owned()]));
    let condition = format!("{} AND t._load_id IS NULL", layout.format_key_match("t", "w"));
    let columns = join_with_commas(layout.columns.iter().map(|column| &column.quoted));
    // Rows that the user inserted with one key share a number, and the newest of them is their observation.
    let order = format_descending(&[layout.list_order_values("t"), vec!["t._loaded_at".to_owned()]].concat());
    [
        dialect.build_update_matching(name, &assignments, &numbered_keys, &condition),
        format!(
            "INSERT INTO {observations} ({columns}) SELECT {columns} FROM (SELECT {columns}, ROW_NUMBER() OVER \
             (PARTITION BY _load_id, _source_row ORDER BY {order}) AS _snowchute_copy FROM {name} AS t \
             WHERE {is_adopted}) AS adopted WHERE _snowchute_copy = 1"
        ),
    ]
    .map(Statement::Sql)
}

/// Records each load that predates `snapshot` as an incomplete snapshot, which deletes no key.
fn record_other_loads(Table { observations, snapshots, .. }: &Table) -> Statement {
    Statement::Sql(format!(
        "INSERT INTO {snapshots} (scope, is_complete, is_dated, _source, _source_time, _load_id, _loaded_at) \
         SELECT '', 0, 0, MAX(_source), MAX(_source_time), _load_id, MAX(_loaded_at) FROM {observations} \
         WHERE _load_id NOT IN (SELECT _load_id FROM {snapshots}) GROUP BY _load_id"
    ))
}
