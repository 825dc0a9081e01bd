//! Evolves the schema of a table that pipes load. Columns can be added, but never widened.

use std::sync::Arc;

use snowchute_config::Delivery;
use snowchute_core::{Error, Result};
use snowchute_warehouse::{AssertionKind, WarehouseError};

use super::pipes::{PipeSet, PipeSetStore};
use crate::context::LoadContext;
use crate::schema::{Compatibility, EvolutionPolicy, SchemaEvolver};
use crate::staged_load::StagedLoad;
use crate::table::start_migration;

/// An attempt fails if another process changes the schema first.
const MAX_MIGRATION_ATTEMPTS: u32 = 8;

/// Evolves the table's schema for `staged`, and returns the pipes to load it with and the schema drift to report.
/// Returns `None` if the source must be converted again.
pub async fn prepare_pipes(
    context: &LoadContext,
    pipe_sets: &PipeSetStore,
    staged: &StagedLoad,
) -> Result<Option<(Arc<PipeSet>, Vec<String>)>> {
    let table = &context.table;
    let policy = EvolutionPolicy { pipeline: &context.pipeline, delivery: Delivery::Snowpipe, dialect: table.dialect };
    let pipe_set = pipe_sets.get_pipe_set().await?;
    if let Ok(mut evolver) = SchemaEvolver::new(&pipe_set.to_table_state(), policy)
        && let Compatibility::Compatible(drift) = evolver.add_load(&staged.summary, &staged.base_columns)
        && !evolver.has_changed()
        && pipe_sets.plan_pipes(&pipe_set.schema).0 == *pipe_set
    {
        return Ok(Some((pipe_set, drift)));
    }
    let (mut state, mut first_drift) = (table.get_cached_state().await?, None);
    for _ in 0..MAX_MIGRATION_ATTEMPTS {
        state = table.refresh_state(&state).await?;
        let mut evolver = SchemaEvolver::new(&state, policy)
            .map_err(|reason| Error::Retryable(format!("cannot load {}: {reason}", table.label)))?;
        let drift = match evolver.add_load(&staged.summary, &staged.base_columns) {
            Compatibility::Stale => return Ok(None),
            Compatibility::Refused(reason) => {
                return Err(Error::new_refusal(format!("{}: {reason}", staged.entry.source_name)));
            }
            Compatibility::Compatible(drift) => first_drift.get_or_insert(drift),
        };
        if !evolver.has_changed() {
            return Ok(Some((pipe_sets.create_pipes(&state).await?, drift.clone())));
        }
        match start_migration(table, &state, &evolver.schema).await {
            Ok(()) | Err(WarehouseError::Assertion(AssertionKind::Epoch)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(context.build_schema_conflict_error())
}
