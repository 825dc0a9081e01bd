//! Reads the receipts, the entries and the table, and finds where they disagree. Changes nothing.

use std::collections::{HashMap, HashSet};

use snowchute_core::Result;
use snowchute_core::receipts::{ReceiptIndex, ReceiptState};
use snowchute_warehouse::{Datum, Ident};

use super::absence::{AbsentLoads, classify_absent_loads};
use super::receipts::read_unrecorded_receipts;
use super::report::{ReconcileOptions, ReconcileReport};
use crate::context::LoadContext;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::pipeline_loader::PipelineLoader;
use crate::schema::TableState;
use crate::source_lookup::locate_source;
use crate::table::Table;

/// The three records of a table's loads, as they were read.
pub struct Inspection {
    pub receipts: ReceiptIndex,
    pub entries: Vec<LedgerEntry>,
    pub state: TableState,
    /// Whether the table retains observations. They then replace its rows in each comparison.
    has_observations: bool,
    /// Whether one of the internal tables that store the observations was dropped.
    pub lacks_observations: bool,
    /// A partial entry for each load that has rows in the table, derived from their metadata columns.
    table_loads: Vec<LedgerEntry>,
    /// Whether any pipeline of the table has hooks. Hooks may move rows, so absent rows then prove nothing.
    has_hooks: bool,
    /// Whether the table has been loaded, but no record of that exists except for its rows and receipts.
    is_ledger_lost: bool,
}

impl Inspection {
    pub async fn read_records(loader: &PipelineLoader) -> Result<Self> {
        let context = &*loader.context;
        // With this order of reads, a concurrent commit is never classified as a lost load.
        let receipts = context.receipts.build_index().await?;
        let entries = loader.list_entries().await?;
        let state = context.table.read_table_state().await?;
        let (table, mut schema) = (&context.table, state.schema.clone());
        if !state.is_recorded {
            schema.set_write_settings(&context.pipeline);
        }
        let has_observations = schema.has_observations;
        let lacks_observations =
            table.find_observation_tables(&schema).await? != table.list_observation_tables(&schema);
        let table_loads = match state.exists && schema.has_all_metadata() && !lacks_observations {
            true => read_table_loads(table, if has_observations { &table.observations } else { &table.name }).await?,
            false => Vec::new(),
        };

        let has_hooks = context.list_table_pipelines().any(|pipeline| pipeline.has_hooks());
        let may_have_lost_entries =
            loader.delivery.get_properties().stores_entries_in_work_bucket && entries.is_empty();
        let is_ledger_lost =
            state.exists && (!table_loads.is_empty() || has_hooks) && (!state.is_recorded || may_have_lost_entries);
        Ok(Self {
            receipts,
            entries,
            state,
            has_observations,
            lacks_observations,
            table_loads,
            has_hooks,
            is_ledger_lost,
        })
    }

    /// Maps each load id that has rows in the table to their number.
    pub fn build_row_counts(&self) -> HashMap<&str, u64> {
        self.table_loads.iter().map(|load| (load.load_id.as_str(), load.rows_loaded)).collect()
    }

    /// Returns whether the table's recorded schema, or its copy in the work bucket, must be rebuilt.
    pub fn is_schema_lost(&self) -> bool {
        let TableState { exists, is_recorded, schema, .. } = &self.state;
        // An empty table has no loads to recover, but its metadata columns show that a load created it.
        self.is_ledger_lost || (*exists && !is_recorded && schema.has_all_metadata())
    }

    /// Returns the report of the entries to remove and to add. Its receipt counts are zero.
    pub async fn find_inconsistencies(
        &self,
        loader: &PipelineLoader,
        options: ReconcileOptions,
    ) -> Result<ReconcileReport> {
        let AbsentLoads { lost, undecided } = self.find_absent_loads(loader, options).await?;
        let mut missing_sources = Vec::new();
        for entry in lost.iter().filter(|entry| entry.count_expected_rows() > 0 && loader.pipeline.has_sources()) {
            if locate_source(&loader.context, &entry.source_name).await?.is_none() {
                missing_sources.push(entry.source_name.clone());
            }
        }
        let lost_ids: HashSet<&String> = lost.iter().map(|entry| &entry.load_id).collect();
        let lost_names: HashSet<&String> = lost.iter().map(|entry| &entry.source_name).collect();
        let lost_contents = lost.iter().filter(|_| loader.pipeline.deduplicate).map(|entry| &entry.content_hash);
        let lost_contents: HashSet<&String> = lost_contents.collect();
        // The version in the bucket may be a duplicate of the lost one.
        let is_removed = |entry: &&LedgerEntry| {
            lost_ids.contains(&entry.load_id)
                || (entry.kind == LedgerEntryKind::Duplicate && lost_names.contains(&entry.source_name))
                || (matches!(entry.kind, LedgerEntryKind::Duplicate | LedgerEntryKind::Replaced)
                    && lost_contents.contains(&entry.content_hash))
        };
        Ok(ReconcileReport {
            is_table_missing: !self.state.exists && self.state.is_recorded,
            recomputes_rows: self.has_observations && !self.table_loads.is_empty(),
            removed_entries: self.entries.iter().filter(is_removed).cloned().collect(),
            missing_sources,
            undecided: undecided.into_iter().cloned().collect(),
            added_entries: self.find_unrecorded_loads(&loader.context).await?,
            ..ReconcileReport::default()
        })
    }

    /// Returns the recorded loads whose rows are not in the table, and are not about to arrive.
    async fn find_absent_loads(&self, loader: &PipelineLoader, options: ReconcileOptions) -> Result<AbsentLoads<'_>> {
        let (row_counts, mut absent) = (self.build_row_counts(), AbsentLoads::default());
        if !self.state.exists || self.lacks_observations {
            let is_current =
                |entry: &&LedgerEntry| !matches!(entry.kind, LedgerEntryKind::Unloaded | LedgerEntryKind::Lost);
            absent.lost.extend(self.entries.iter().filter(is_current));
        } else if self.has_observations {
            let is_absent = |entry: &&LedgerEntry| {
                entry.has_rows()
                    && entry.rows_loaded + entry.rows_superseded > 0
                    && !row_counts.contains_key(&*entry.load_id)
            };
            // Only an erasure deletes some of the observations.
            let loads = if row_counts.is_empty() { &mut absent.lost } else { &mut absent.undecided };
            loads.extend(self.entries.iter().filter(is_absent));
        } else if self.state.schema.has_all_metadata() && !self.has_hooks {
            absent = classify_absent_loads(&self.entries, &row_counts);
        }
        if options.restores_deleted {
            absent.lost.append(&mut absent.undecided);
        }
        let pending_ids = loader.delivery.list_pending_load_ids(&row_counts).await?;
        absent.lost.retain(|entry| !pending_ids.contains(&entry.load_id));
        absent.undecided.retain(|entry| !pending_ids.contains(&entry.load_id));
        Ok(absent)
    }

    /// Returns the loads that are in the table or the receipts, but not in `entries`.
    async fn find_unrecorded_loads(&self, context: &LoadContext) -> Result<Vec<LedgerEntry>> {
        // If the ledger exists, a `loaded` receipt with no entry and no rows is stale. A tombstone is never stale.
        let states: &[ReceiptState] = match self.is_ledger_lost {
            true => &[ReceiptState::Unloaded, ReceiptState::Loaded],
            false => &[ReceiptState::Unloaded],
        };
        let from_receipts = read_unrecorded_receipts(context, &self.receipts, &self.entries, states).await?;
        let mut loads: HashMap<String, LedgerEntry> =
            from_receipts.into_iter().map(|entry| (entry.source_id.clone(), entry)).collect();
        // Absent rows were superseded or deleted while the ledger existed, so they are not expected in the table.
        loads.values_mut().for_each(|entry| entry.rows_displaced = Some(entry.rows_loaded));
        for load in &self.table_loads {
            let entry = loads.entry(load.source_id.clone()).or_insert_with(|| load.clone());
            if entry.load_id != load.load_id || entry.rows_loaded < load.rows_loaded {
                *entry = load.clone();
            }
            (entry.kind, entry.source_time) = (LedgerEntryKind::Loaded, load.source_time);
            entry.rows_displaced = Some(entry.rows_loaded - load.rows_loaded);
        }
        for recorded in self.entries.iter().filter(|entry| entry.kind != LedgerEntryKind::Lost) {
            loads.remove(&recorded.source_id);
        }
        let mut loads: Vec<LedgerEntry> = loads.into_values().collect();
        loads.sort_by(|left, right| left.load_id.cmp(&right.load_id));
        Ok(loads)
    }
}

/// `name` is that of `table`, or of its observations.
async fn read_table_loads(table: &Table, name: &Ident) -> Result<Vec<LedgerEntry>> {
    let columns = "_load_id, MAX(_source), MAX(_source_time), COUNT(*)";
    let mut loads = Vec::new();
    for row in table.query_rows(&format!("SELECT {columns} FROM {name} GROUP BY _load_id")).await? {
        // Rows that the user inserted have no valid load id.
        let Some(source_id) = LedgerEntry::parse_source_id(row[0].as_str()) else { continue };
        let row_count = row[3].parse_u64()?;
        loads.push(LedgerEntry {
            source_id: source_id.to_owned(),
            load_id: row[0].as_str().to_owned(),
            source_name: row[1].as_str().to_owned(),
            source_time: if row[2] == Datum::Null { Default::default() } else { row[2].parse_timestamp()? },
            rows_read: row_count,
            rows_loaded: row_count,
            rows_displaced: Some(0),
            ..LedgerEntry::default()
        });
    }
    Ok(loads)
}
