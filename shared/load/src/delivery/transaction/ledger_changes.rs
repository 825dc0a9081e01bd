//! The transactions with which `unload` and `reconcile` change the ledger's entries.

use snowchute_core::{Error, Result};
use snowchute_warehouse::{AssertionKind, Statement, WarehouseError};

use crate::context::LoadContext;
use crate::ledger::{LedgerEntry, LedgerEntryKind, LedgerFilter};
use crate::schema::TableState;
use crate::write_mode::{
    ChildRows, ObservationChange, WritePlan, create_empty_keys_table, plan_table_update, select_strategy,
};

/// An attempt fails if one of the sources is loaded between the read of its entries and the transaction.
const MAX_TOMBSTONE_ATTEMPTS: u32 = 10;

/// Deletes the rows of `loads` and records their tombstones, in one transaction.
pub(super) async fn tombstone_loads(context: &LoadContext, loads: &[LedgerEntry]) -> Result<()> {
    let table = &context.table;
    let filter = build_source_filter(loads);
    for _ in 0..MAX_TOMBSTONE_ATTEMPTS {
        let state = table.get_cached_state().await?;
        // An event may have loaded a source since it was selected, so the ledger is read again.
        let recorded = table.read_entries(&filter).await?;
        if recorded.iter().any(LedgerEntry::has_rows) && state.exists && !state.schema.has_all_metadata() {
            return Err(context.build_missing_metadata_error());
        }
        match table.execute_plan(&plan_tombstones(context, &state, loads, &recorded)).await {
            Err(WarehouseError::Assertion(AssertionKind::Epoch)) => drop(table.refresh_state(&state).await?),
            Err(WarehouseError::Assertion(AssertionKind::Ledger)) => {}
            result => return Ok(result?),
        }
    }
    Err(Error::Retryable(format!("the ledger of {} kept changing", table.label)))
}

/// `recorded` are the ledger's entries for the source versions of `loads`.
fn plan_tombstones(
    context: &LoadContext,
    state: &TableState,
    loads: &[LedgerEntry],
    recorded: &[LedgerEntry],
) -> Vec<Statement> {
    let (LoadContext { pipeline, table, .. }, mut plan) = (context, Vec::new());
    let may_have_empty_keys =
        pipeline.source.can_have_empty_keys() && select_strategy(pipeline).get_scope_key().is_some();
    if may_have_empty_keys {
        plan.extend(create_empty_keys_table(table));
    }
    let change = ObservationChange { removed: recorded.iter().collect(), ..ObservationChange::default() };
    let writes = state.schema.has_observations.then(|| plan_table_update(table, &state.schema, &change));
    let WritePlan { preparation, before_insert, after_insert, .. } = writes.unwrap_or_default();
    plan.extend(preparation);
    plan.extend(table.ledger.acquire_lock());
    plan.push(table.ledger.assert_epoch(state.epoch, false));
    let children = ChildRows { table, schema: &state.schema };
    plan.extend(children.assert_epochs());
    plan.push(table.ledger.assert_ledger_unchanged(&build_source_filter(loads), recorded));
    plan.extend(children.delete_loads(recorded));
    plan.extend(table.delete_rows(recorded.iter().filter(|entry| entry.has_rows())));
    plan.extend(before_insert.into_iter().chain(after_insert));
    if may_have_empty_keys {
        let load_ids = table.dialect.quote_literal_list(loads.iter().chain(recorded).map(|entry| &entry.load_id));
        plan.push(Statement::Sql(format!("DELETE FROM {} WHERE _load_id IN ({load_ids})", table.empty_keys)));
    }
    plan.extend(table.ledger.update_entry_kind(recorded, Some(LedgerEntryKind::Unloaded)));
    let unrecorded = loads.iter().filter(|load| recorded.iter().all(|entry| entry.source_id != load.source_id));
    let tombstones = unrecorded.map(|load| LedgerEntry { kind: LedgerEntryKind::Unloaded, ..load.clone() });
    plan.extend(table.ledger.insert_entries(&Vec::from_iter(tombstones), false));
    plan.push(Statement::Commit);
    plan
}

/// Inserts those of `loads` whose source versions have no entry, or only one of the kind `Lost`, which is deleted.
pub(super) async fn record_recovered_loads(context: &LoadContext, loads: &[LedgerEntry]) -> Result<()> {
    let (ledger, filter) = (&context.table.ledger, build_source_filter(loads));
    let recorded = context.table.read_entries(&filter).await?;
    let (lost, current): (Vec<_>, Vec<_>) = recorded.iter().partition(|entry| entry.kind == LedgerEntryKind::Lost);
    let is_new = |load: &&LedgerEntry| current.iter().all(|entry| entry.source_id != load.source_id);
    let mut statements = vec![ledger.assert_ledger_unchanged(&filter, &recorded)];
    statements.extend(ledger.update_entry_kind(lost, None));
    statements.extend(ledger.insert_entries(&Vec::from_iter(loads.iter().filter(is_new).cloned()), false));
    context.execute_under_lock(statements).await
}

fn build_source_filter(loads: &[LedgerEntry]) -> LedgerFilter<'_> {
    LedgerFilter::SourceIds(loads.iter().map(|load| load.source_id.as_str()).collect())
}
