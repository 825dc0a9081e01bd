//! Loads sources into warehouse tables, exactly once.
//!
//! A [`Loader`] creates a [`PipelineLoader`] for each table of each pipeline. If `table` has placeholders, `routing`
//! finds those tables. A `PipelineLoader` takes a source through these modules:
//!
//! 1. `stage` converts it to Parquet in the work bucket.
//! 2. `decision` compares it with the `ledger`, and decides to apply, skip or refuse it.
//! 3. `schema` and `table` evolve the table's columns, and `retype` applies declared types.
//! 4. `delivery` commits it in a transaction, with the statements of its `write_mode`, or submits it to Snowpipe.
//!
//! `maintenance` has the operations on loads that are already recorded, such as [`unload_loads`] and
//! [`reconcile_table`].

mod claim_log;
mod context;
mod decision;
mod delivery;
mod dry_run;
mod feeds;
mod ledger;
mod loader;
mod loader_factory;
mod maintenance;
mod operation;
mod orphaned_copies;
mod pipeline_loader;
mod pipeline_tables;
mod rejects;
mod retype;
mod routing;
mod schema;
mod selector;
mod source_lookup;
mod stage;
mod staged_load;
mod sweep;
mod table;
mod write_mode;

pub use dry_run::{DryRunReport, format_create_table_sql, plan_dry_run};
pub use ledger::{LedgerEntry, LedgerEntryKind};
pub use loader::Loader;
pub use maintenance::{
    FreshnessCheck, ReconcileOptions, ReconcileReport, check_freshness, reconcile_table, select_loads, unload_loads,
};
pub use operation::LoadOperation;
pub use orphaned_copies::OrphanedCopy;
pub use pipeline_loader::PipelineLoader;
pub use pipeline_tables::PipelineTables;
pub use rejects::query_rejected_rows;
pub use routing::{PipelineInventory, Router, RoutingMode, TableInventory};
pub use schema::TableSchema;
pub use selector::LoadSelector;
pub use stage::{OpenedSource, STAGING_PREFIX, Stager};
pub use staged_load::{StagedLoad, StagedRelation};
pub use table::Table;
