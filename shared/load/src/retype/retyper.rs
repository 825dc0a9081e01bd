//! Finds the columns to retype, and runs their migrations one at a time.

use std::sync::Arc;
use std::time::Instant;

use snowchute_config::{Delivery, SchemaPolicy};
use snowchute_core::{Error, Result};
use snowchute_model::{Column, ColumnType};
use snowchute_warehouse::{AssertionKind, WarehouseError};

use super::from_text::stage_parsed_values;
use super::to_text::{RowSources, stage_source_text};
use crate::context::LoadContext;
use crate::schema::{TableState, needs_refill};
use crate::staged_load::StagedRelation;
use crate::table::start_refill_migration;

/// An attempt fails if another process commits rows or changes the schema while the new values are being staged.
const MAX_ATTEMPTS: u32 = 3;

pub struct Retyper {
    /// The context of the table to retype.
    context: Arc<LoadContext>,
    /// The context of the pipeline that reads the sources. It is `context`, unless the table is a child.
    source_context: Arc<LoadContext>,
    /// The table's index in the `child_tables` of that pipeline.
    child_index: Option<usize>,
    /// The end time and the error of the last retyping that was refused. The lock also serialises retyping.
    last_refusal: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Retyper {
    /// Returns a retyper for the table of `context`, followed by one for each of its children.
    pub fn list_retypers(context: &Arc<LoadContext>) -> Vec<Self> {
        let children = context.pipeline.iter_child_names().map(|name| Arc::new(context.to_child_context(name)));
        let tables = [(context.clone(), None)].into_iter().chain(children.zip((0..).map(Some)));
        let create_retyper = |(table_context, child_index)| Self {
            context: table_context,
            source_context: context.clone(),
            child_index,
            last_refusal: tokio::sync::Mutex::default(),
        };
        tables.map(create_retyper).collect()
    }

    /// Changes each column for which [`needs_refill`] holds to its declared type. `root_state` is the state of the
    /// pipeline's own table. Returns whether that is outdated.
    pub async fn retype_columns(&self, root_state: &TableState) -> Result<bool> {
        if self.select_state(root_state).and_then(|state| self.find_retyped_column(state)).is_none() {
            return Ok(false);
        }
        let (table, start_time) = (&self.source_context.table, Instant::now());
        let mut last_refusal = self.last_refusal.lock().await;
        // Loads that waited for the lock share the outcome, so that the sources are not read once for each.
        if let Some((_, refusal)) = last_refusal.as_ref().filter(|(end_time, _)| *end_time > start_time) {
            return Err(refusal.clone());
        }
        let (mut root_state, mut attempt_count) = (table.get_cached_state().await?, 0);
        let find_column = |root_state: &TableState| self.find_retyped_column(self.select_state(root_state)?);
        while let Some((index, declared_type)) = find_column(&root_state) {
            attempt_count += 1;
            match Box::pin(self.retype_column(&root_state, index, declared_type, attempt_count == MAX_ATTEMPTS)).await {
                Err(refusal @ Error::Refused { .. }) => {
                    *last_refusal = Some((Instant::now(), refusal.clone()));
                    return Err(refusal);
                }
                result => result?,
            }
            let get_name =
                |root_state, index: usize| self.select_state(root_state).map(|state| &state.schema.columns[index].name);
            let next_state = table.refresh_state(&root_state).await?;
            let next_name = find_column(&next_state).and_then(|(next_index, _)| get_name(&next_state, next_index));
            if next_name != get_name(&root_state, index) {
                attempt_count = 0;
            } else if attempt_count == MAX_ATTEMPTS {
                return Err(self.context.build_schema_conflict_error());
            }
            root_state = next_state;
        }
        Ok(true)
    }

    /// Returns the state of the table to retype, or `None` if it is a child that `root_state` does not list.
    fn select_state<'a>(&self, root_state: &'a TableState) -> Option<&'a TableState> {
        match self.child_index {
            Some(index) => root_state.schema.children.get(self.source_context.pipeline.child_tables[index].get_name()),
            None => Some(root_state),
        }
    }

    /// Returns the index and declared type of the first column that must be refilled.
    fn find_retyped_column(&self, state: &TableState) -> Option<(usize, ColumnType)> {
        let pipeline = &self.context.pipeline;
        if pipeline.columns.is_empty()
            || pipeline.schema == SchemaPolicy::Frozen
            || pipeline.delivery == Delivery::Snowpipe
        {
            return None;
        }
        state.schema.columns.iter().enumerate().find_map(|(index, column)| {
            let declared_type = pipeline.get_declared_type(&column.name)?;
            needs_refill(column.column_type?, declared_type).then_some((index, declared_type))
        })
    }

    /// Returns `Ok` without a change if another process caused a conflict, unless `is_last_attempt` is set.
    async fn retype_column(
        &self,
        root_state: &TableState,
        index: usize,
        target_type: ColumnType,
        is_last_attempt: bool,
    ) -> Result<()> {
        let Some(state) = self.select_state(root_state) else { return Ok(()) };
        let sources =
            RowSources { context: &self.source_context, schema: &root_state.schema, child_index: self.child_index };
        let (context, previous, mut next_schema) = (&*self.context, &state.schema.columns[index], state.schema.clone());
        let column = &mut next_schema.columns[index];
        *column = Column {
            column_type: Some(target_type),
            inferred: false,
            profile: None,
            notation: None,
            ..previous.clone()
        };
        let mut values = <[StagedRelation; 2]>::default();
        let refill = match target_type {
            ColumnType::Text(_) => stage_source_text(context, &sources, state, previous, &mut values).await,
            _ => stage_parsed_values(context, state, column, &mut values[0]).await,
        };
        let result = match refill {
            Ok(refill) => Ok(start_refill_migration(&context.table, state, &next_schema, Some(&refill)).await),
            Err(error) => Err(error),
        };
        let keys = values.iter().flat_map(StagedRelation::list_file_keys).collect();
        context.stager.discard_files(&context.pipeline, keys).await;
        match result? {
            Err(WarehouseError::Assertion(AssertionKind::MigratedValues)) if is_last_attempt => {
                Err(sources.build_cast_refusal(previous, "some stored values differ from those in their sources"))
            }
            Ok(()) | Err(WarehouseError::Assertion(AssertionKind::MigratedValues | AssertionKind::Epoch)) => Ok(()),
            Err(WarehouseError::Data(cause)) => Err(Error::new_refusal(cause.to_string())),
            Err(error) => Err(error.into()),
        }
    }
}
