//! Schema evolution: checks staged loads against a table's schema, and computes the changes that they require.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use snowchute_config::{Delivery, Pipeline, SchemaPolicy};
use snowchute_convert::{ConversionSummary, ConvertedColumn};
use snowchute_model::{Column, ColumnType, Notation, column_names};
use snowchute_warehouse::{Dialect, join_with_commas, snowflake};

use super::delete_condition::check_delete_column;
use super::drift::describe_drift;
use super::source_checks::{
    check_derived_columns, check_order_columns, check_protected_paths, check_reserved_names, check_shared_column,
    is_data_column, list_matched_paths,
};
use super::staleness::{index_by_name, is_conversion_stale};
use super::table_schema::{METADATA_COLUMNS, TableSchema, TableState};
use super::write_settings::WriteSettings;

#[derive(Debug, PartialEq, Eq)]
pub enum Compatibility {
    /// The load is compatible. The strings describe the schema drift to report.
    Compatible(Vec<String>),
    /// The table changed after the load was converted, in a way that could change its values or their columns.
    Stale,
    Refused(String),
}

/// The options that determine which schema changes are allowed.
#[derive(Clone, Copy)]
pub struct EvolutionPolicy<'a> {
    pub pipeline: &'a Pipeline,
    /// The delivery to record. It differs from the pipeline's in a warehouse that has no pipes.
    pub delivery: Delivery,
    pub dialect: &'static dyn Dialect,
}

impl EvolutionPolicy<'_> {
    /// Returns whether Snowpipe's restrictions apply. They also apply in the embedded warehouse, so that it refuses the
    /// sources that a deployment would.
    fn is_piped(&self) -> bool {
        self.pipeline.delivery == Delivery::Snowpipe
    }

    /// Returns whether the pipeline must be able to find the rows of an earlier load.
    fn needs_metadata(&self) -> bool {
        self.pipeline.write_mode.can_delete_rows() || !self.pipeline.child_tables.is_empty() || self.is_piped()
    }

    fn can_refill(&self) -> bool {
        !self.is_piped() && self.pipeline.schema != SchemaPolicy::Frozen
    }
}

/// Returns whether a column of the type `stored` can become `declared` only by staging its new values.
pub fn needs_refill(stored: ColumnType, declared: ColumnType) -> bool {
    let is_text = |column_type| matches!(column_type, ColumnType::Text(_));
    ![stored, declared].contains(&ColumnType::Json) && is_text(stored) != is_text(declared)
}

/// Accumulates the schema changes that a batch of loads requires.
#[derive(Clone)]
pub struct SchemaEvolver<'a> {
    state: &'a TableState,
    policy: EvolutionPolicy<'a>,
    /// The schema of `state`, with the changes so far.
    pub schema: TableSchema,
}

impl<'a> SchemaEvolver<'a> {
    /// Fails if the table's delivery, write settings or metadata columns are incompatible with the pipeline.
    pub fn new(state: &'a TableState, policy: EvolutionPolicy<'a>) -> Result<Self, String> {
        let EvolutionPolicy { pipeline, delivery, dialect } = policy;
        if state.is_recorded && state.schema.delivery != delivery {
            let recorded_delivery = match state.schema.delivery {
                Delivery::Transaction => "transaction",
                Delivery::Snowpipe => "snowpipe",
            };
            return Err(format!(
                "the table was loaded with `delivery = \"{recorded_delivery}\"`, and each delivery has its own ledger, \
                 so switching could load files twice; keep that value, or load a new table"
            ));
        }
        let mut evolver = Self { state, policy, schema: TableSchema { delivery, ..state.schema.clone() } };
        if !evolver.is_frozen() {
            evolver.schema.metadata = column_names::METADATA.map(str::to_owned).into();
        } else if policy.needs_metadata() && !state.schema.has_all_metadata() {
            let mut missing_columns = dialect.build_columns(&METADATA_COLUMNS);
            missing_columns.retain(|column| !state.schema.metadata.contains(&column.name));
            let columns =
                join_with_commas(missing_columns.iter().map(|column| dialect.format_column_definition(column)));
            return Err(format!(
                "the schema is frozen, and this pipeline needs the table to have these columns: {columns}"
            ));
        }
        WriteSettings::check_pipeline(state.schema.write_settings.as_ref(), pipeline)?;
        evolver.schema.set_write_settings(pipeline);
        if evolver.is_frozen() && state.schema.write_settings.is_none() {
            check_derived_columns(&state.schema, &evolver.schema, dialect)?;
        }
        if !state.schema.owner.as_ref().is_some_and(|owner| pipeline.is_table_owner(owner)) {
            evolver.schema.owner = pipeline.get_table_owner().or(evolver.schema.owner);
        }
        Ok(evolver)
    }

    /// Returns whether `schema` must be recorded by a migration before the loads commit.
    pub fn has_changed(&self) -> bool {
        !self.state.is_recorded || self.schema != self.state.schema
    }

    /// Assigns each new column a type that contains its types in all of `loads`, if they differ. Otherwise the first
    /// load would determine the type, and rows of the others would be invalid.
    pub fn unify_new_columns<'c>(&mut self, loads: impl Iterator<Item = &'c ConversionSummary>) {
        let joined_columns = self.join_untyped_columns(loads);
        // Snowpipe has no batches, so the first load determines the type.
        if self.is_frozen() || self.policy.is_piped() || joined_columns.iter().all(|(_, has_conflict)| !has_conflict) {
            return;
        }
        for (column, has_conflict) in joined_columns {
            match self.schema.columns.iter_mut().find(|existing| existing.name == column.name) {
                Some(untyped) if has_conflict => *untyped = untyped.join_column(&column),
                // In a new table, all columns are added now to preserve the file's column order.
                None if has_conflict || (!self.state.exists && column.column_type.is_some()) => {
                    self.schema.columns.push(column)
                }
                _ => {}
            }
        }
    }

    /// Applies the changes that `load`, which was converted against `base_columns`, requires. Changes nothing unless
    /// the result is [`Compatibility::Compatible`].
    pub fn add_load(&mut self, load: &ConversionSummary, base_columns: &[Column]) -> Compatibility {
        let changes = match self.plan_changes(load, base_columns) {
            Ok(changes) => changes,
            Err(compatibility) => return compatibility,
        };
        self.schema.protected_paths.extend(list_matched_paths(load));
        for (column_index, column) in changes {
            match column_index {
                Some(index) => self.schema.columns[index] = column,
                None => self.schema.columns.push(column),
            }
        }
        Compatibility::Compatible(match self.state.exists {
            true => describe_drift(&self.state.schema.columns, &self.schema.columns, load, self.policy.pipeline),
            false => Vec::new(),
        })
    }

    fn is_frozen(&self) -> bool {
        self.state.exists && self.policy.pipeline.schema == SchemaPolicy::Frozen
    }

    /// For each column of `loads` that has no type in the table, in order of appearance, returns its joined definition
    /// and whether any load's type differs from that.
    fn join_untyped_columns<'c>(&self, loads: impl Iterator<Item = &'c ConversionSummary>) -> Vec<(Column, bool)> {
        let typed_columns = self.schema.columns.iter().filter(|column| column.column_type.is_some());
        let typed_names: HashSet<&String> = typed_columns.map(|column| &column.name).collect();
        let staged_columns = loads.flat_map(|load| &load.columns).map(|staged| &staged.column);
        let (mut ordered_names, mut candidates) = (Vec::new(), HashMap::<&str, Vec<&Column>>::new());
        for column in staged_columns.filter(|column| !typed_names.contains(&column.name)) {
            let same_name = candidates.entry(&column.name).or_default();
            if same_name.is_empty() {
                ordered_names.push(column.name.as_str());
            }
            same_name.push(column);
        }
        let join_candidates = |name: &str| {
            let joined = Column::join_columns(&candidates[name])?;
            let mut types = candidates[name].iter().filter_map(|column| column.column_type);
            let has_conflict = types.any(|column_type| Some(column_type) != joined.column_type);
            Some((joined, has_conflict))
        };
        ordered_names.into_iter().filter_map(join_candidates).collect()
    }

    /// Returns each column that `load` changes or adds, with its index in `schema` if it has one.
    fn plan_changes(
        &self,
        load: &ConversionSummary,
        base_columns: &[Column],
    ) -> Result<Vec<(Option<usize>, Column)>, Compatibility> {
        let (pipeline, columns, base_columns) =
            (self.policy.pipeline, &self.schema.columns, index_by_name(base_columns));
        if is_conversion_stale(columns, load, &base_columns) {
            return Err(Compatibility::Stale);
        }
        // If the table has no columns yet, the earlier loads of the batch define them.
        let recorded_columns = &self.state.schema.columns;
        let reference_columns = if recorded_columns.iter().any(is_data_column) { recorded_columns } else { columns };
        check_protected_paths(&self.schema.protected_paths, load).map_err(Compatibility::Refused)?;
        check_shared_column(reference_columns, load, pipeline).map_err(Compatibility::Refused)?;
        check_order_columns(load, pipeline).map_err(Compatibility::Refused)?;
        check_reserved_names(load, pipeline).map_err(Compatibility::Refused)?;
        check_delete_column(load, pipeline, self.policy.dialect).map_err(Compatibility::Refused)?;

        let column_indices: HashMap<&str, usize> = columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
        let mut changes = Vec::new();
        for staged in &load.columns {
            let name = staged.column.name.as_str();
            let column_index = column_indices.get(name).copied();
            let current = column_index.map(|index| &columns[index]);
            let target = match current {
                Some(current) => self.evolve_column(current, staged, base_columns.get(name).copied())?,
                // A pipe's column cannot change its type, so it is not created until it has a value.
                None if staged.column.column_type.is_none() && self.policy.is_piped() => continue,
                None => staged.column.clone(),
            };
            if current != Some(&target) {
                self.check_change_allowed(current, &target).map_err(Compatibility::Refused)?;
                changes.push((column_index, target));
            }
        }
        Ok(changes)
    }

    /// Returns `current` with the changes that are required to store `staged`, which was converted against `base`.
    fn evolve_column(
        &self,
        current: &Column,
        staged: &ConvertedColumn,
        base: Option<&Column>,
    ) -> Result<Column, Compatibility> {
        let source_field = current.source_field.clone().or(staged.column.source_field.clone());
        let mut target = Column { source_field, ..current.clone() };
        let declared = self.policy.pipeline.get_declared_type(&current.name).filter(|_| !staged.column.inferred);
        let Some(staged_type) = staged.column.column_type.filter(|_| staged.has_values || declared.is_some()) else {
            return Ok(target);
        };
        let is_unchanged = |base: &Column| (base.column_type, base.profile) == (current.column_type, current.profile);
        match (current.column_type, declared) {
            (Some(stored), _) if stored == staged_type => {
                target.inferred &= declared.is_none();
                target.profile = current.join_column(&staged.column).profile;
            }
            (None, _) => {
                (target.column_type, target.inferred) = (Some(staged_type), declared.is_none());
                target.profile = staged.column.profile;
            }
            // Another process assigned the type after this load's refill check, which the next conversion repeats.
            (Some(stored), Some(declared)) if needs_refill(stored, declared) && self.policy.can_refill() => {
                return Err(Compatibility::Stale);
            }
            (Some(stored), Some(_)) if stored.contains_type(staged_type) => target.profile = None,
            (Some(stored), Some(_))
                if stored.can_widen_to(staged_type, current.profile.filter(|_| current.inferred)) =>
            {
                (target.column_type, target.inferred, target.profile) = (Some(staged_type), false, None);
            }
            (Some(stored), Some(_)) => {
                return Err(Compatibility::Refused(format!(
                    "the column {} is declared {staged_type}, but the table has it as {stored}, and changing that \
                     could change stored values; declare a wider type, or a new column with `from`",
                    current.name
                )));
            }
            // The converter widened the type of `base`, so the result is valid only if the column is unchanged.
            (Some(_), None) if current.inferred && base.is_some_and(is_unchanged) => {
                (target.column_type, target.profile) = (Some(staged_type), staged.column.profile);
            }
            (Some(_), None) => return Err(Compatibility::Stale),
        }
        let is_text = target.column_type.is_some_and(ColumnType::is_text_or_json);
        target.notation = Notation::merge_notations(current.notation, staged.column.notation).filter(|_| !is_text);
        Ok(target)
    }

    /// Fails if changing `current` to `target` needs DDL that the policy forbids. `current` is `None` for a new column.
    fn check_change_allowed(&self, current: Option<&Column>, target: &Column) -> Result<(), String> {
        // Snowflake has one type for `integer` and `decimal(38,0)`, so a pipe allows that change.
        let dialect = if self.policy.is_piped() { snowflake::DIALECT } else { self.policy.dialect };
        let format_type = |column: &Column| dialect.format_type(dialect.to_sql_column(column).column_type);
        let (name, target_type) = (&target.name, dialect.to_sql_column(target).column_type);
        match current {
            Some(current) if format_type(current) == format_type(target) => Ok(()),
            None if self.is_frozen() => Err(format!(
                "it has a new column, {name}, and the `schema` is frozen; add it to the table, or omit it with `select`"
            )),
            Some(_) if self.is_frozen() => {
                Err(format!("the column {name} would have to become {target_type}, and the `schema` is frozen"))
            }
            Some(_) if self.policy.is_piped() && self.state.exists => Err(format!(
                "the column {name} would have to become {target_type}, which is not safe while a pipe may be loading \
                 it; declare a new column with `from`"
            )),
            _ => Ok(()),
        }
    }
}
