//! Schema evolution of a table together with its child tables.

use std::sync::LazyLock;

use snowchute_config::ChildTable;
use snowchute_convert::ConversionSummary;
use snowchute_model::{Column, FieldOrigin};

use super::evolution::{Compatibility, EvolutionPolicy, SchemaEvolver};
use super::table_schema::{TableSchema, TableState};

/// The state of a child table that its parent's schema does not list yet.
static UNLISTED_STATE: LazyLock<TableState> = LazyLock::new(TableState::default);

/// Accumulates the schema changes that a batch of loads requires in a table and in its child tables.
pub struct HierarchyEvolver<'a> {
    state: &'a TableState,
    parent: SchemaEvolver<'a>,
    /// In the order of the pipeline's `child_tables`.
    children: Vec<(&'a str, SchemaEvolver<'a>)>,
}

impl<'a> HierarchyEvolver<'a> {
    /// Fails if one of the tables is incompatible with the pipeline, or if the pipeline omits a child table.
    pub fn new(state: &'a TableState, policy: EvolutionPolicy<'a>) -> Result<Self, String> {
        let (pipeline, mut parent) = (policy.pipeline, SchemaEvolver::new(state, policy)?);
        parent.schema.child_tables = pipeline.iter_child_names().map(str::to_owned).collect();
        if let Some(omitted) = state.schema.child_tables.difference(&parent.schema.child_tables).next() {
            let command = if pipeline.has_sources() { format!("reload {}", pipeline.name) } else { "load".to_owned() };
            return Err(format!(
                "it has the child table {omitted}, whose rows would no longer match their parents. Add it to \
                 `child_tables`, or detach it with `snowchute {command} --change-mode`"
            ));
        }
        let create_evolver = |child: &'a ChildTable| {
            let (name, pipeline) = (child.get_name(), &child.pipeline);
            let child_state = state.schema.children.get(name).unwrap_or(&UNLISTED_STATE);
            let mut evolver = SchemaEvolver::new(child_state, EvolutionPolicy { pipeline, ..policy })
                .map_err(|reason| format_child_message(name, &reason))?;
            evolver.schema.has_observations = parent.schema.has_observations;
            evolver.schema.parent_table = policy.pipeline.table.as_ref().map(ToString::to_string);
            Ok((name, evolver))
        };
        let children = pipeline.child_tables.iter().map(create_evolver).collect::<Result<_, String>>()?;
        Ok(Self { state, parent, children })
    }

    /// Returns whether a migration must precede the commit of the loads.
    pub fn has_changed(&self) -> bool {
        self.parent.has_changed() || self.children.iter().any(|(_, child)| child.has_changed())
    }

    /// See [`SchemaEvolver::unify_new_columns`].
    pub fn unify_new_columns(&mut self, loads: &[&ConversionSummary]) {
        self.parent.unify_new_columns(loads.iter().copied());
        for (index, (_, child)) in self.children.iter_mut().enumerate() {
            child.unify_new_columns(loads.iter().map(|load| &load.children[index]));
        }
    }

    /// Applies the changes that `load` requires in every table, or none unless it is compatible with all of them. It was
    /// converted against `base_columns` and `child_base_columns`.
    pub fn add_load(
        &mut self,
        load: &ConversionSummary,
        base_columns: &[Column],
        child_base_columns: &[Vec<Column>],
    ) -> Compatibility {
        if self.children.is_empty() {
            return self.parent.add_load(load, base_columns);
        }
        let previous = (self.parent.clone(), self.children.clone());
        let compatibility = self.add_load_to_each_table(load, base_columns, child_base_columns);
        if !matches!(compatibility, Compatibility::Compatible(_)) {
            (self.parent, self.children) = previous;
        }
        compatibility
    }

    /// Returns the next schema to record, with the name of its table if that is a child. The parent precedes its
    /// children, so the key columns of a child are never wider than those of its parent.
    pub fn find_next_migration(&self) -> Option<(Option<&str>, &TableSchema)> {
        let children = self.children.iter().map(|(name, child)| (Some(*name), child));
        let mut evolvers = [(None, &self.parent)].into_iter().chain(children);
        evolvers.find(|(_, evolver)| evolver.has_changed()).map(|(name, evolver)| (name, &evolver.schema))
    }

    /// Returns the state that the tables have after every migration.
    pub fn into_next_state(self) -> TableState {
        let build_state = |state: &TableState, evolver: SchemaEvolver| TableState {
            epoch: state.epoch + u64::from(evolver.has_changed()),
            schema: evolver.schema,
            ..state.clone()
        };
        let mut next_state = build_state(self.state, self.parent);
        for (name, evolver) in self.children {
            let state = self.state.schema.children.get(name).unwrap_or(&UNLISTED_STATE);
            next_state.schema.children.insert(name.to_owned(), build_state(state, evolver));
        }
        next_state
    }

    fn add_load_to_each_table(
        &mut self,
        load: &ConversionSummary,
        base_columns: &[Column],
        child_base_columns: &[Vec<Column>],
    ) -> Compatibility {
        let mut drift = match self.parent.add_load(load, base_columns) {
            Compatibility::Compatible(drift) => drift,
            incompatibility => return incompatibility,
        };
        for (index, (name, child)) in self.children.iter_mut().enumerate() {
            let summary = copy_key_types(&self.parent.schema, child, &load.children[index]);
            match child.add_load(&summary, &child_base_columns[index]) {
                Compatibility::Compatible(changes) => {
                    drift.extend(changes.iter().map(|change| format_child_message(name, change)));
                }
                Compatibility::Refused(reason) => return Compatibility::Refused(format_child_message(name, &reason)),
                Compatibility::Stale => return Compatibility::Stale,
            }
        }
        Compatibility::Compatible(drift)
    }
}

/// Returns the column of `parent` whose values the column `key_column` of its child table repeats.
pub fn find_parent_column<'a>(parent: &'a TableSchema, key_column: &Column) -> Option<&'a Column> {
    let field = key_column.source_field.as_ref().filter(|field| field.origin == FieldOrigin::Parent)?;
    parent.columns.iter().find(|column| column.name == field.text)
}

/// Sets the inferred key columns of `child` to their types in `parent`. Returns `load` with key columns that
/// change no type, because the key's values do not determine the types a second time.
fn copy_key_types(parent: &TableSchema, child: &mut SchemaEvolver, load: &ConversionSummary) -> ConversionSummary {
    let mut load = load.clone();
    for staged in &mut load.columns {
        let Some(parent_column) = find_parent_column(parent, &staged.column) else { continue };
        (staged.column.column_type, staged.has_values) = (parent_column.column_type, false);
    }
    for column in child.schema.columns.iter_mut().filter(|column| column.inferred) {
        column.column_type = find_parent_column(parent, column).map_or(column.column_type, |parent| parent.column_type);
    }
    load
}

fn format_child_message(name: &str, message: &str) -> String {
    format!("in the child table {name}, {message}")
}
