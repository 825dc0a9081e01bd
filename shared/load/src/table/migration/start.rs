//! Starts a migration: adds and fills the scratch columns, and records the next epoch.

use snowchute_model::ColumnType;
use snowchute_warehouse::{AssertionKind, Ident, Result, SqlColumn, Statement, WarehouseError, join_with_commas};

use super::refill::Refill;
use super::widening::{ColumnCopy, Widening, plan_widenings};
use crate::schema::{AbortedMigration, MigrationRecord, TableSchema, TableState, generate_scratch_prefix};
use crate::table::handle::Table;

/// Records `next_schema` as the next epoch's schema, if the epoch is still that of `state`. The next read of the
/// state finishes the migration. If that read aborts it instead, the next call with the same schema returns the
/// cause.
pub async fn start_migration(table: &Table, state: &TableState, next_schema: &TableSchema) -> Result<()> {
    start_refill_migration(table, state, next_schema, None).await
}

/// Starts a migration like [`start_migration`], and reads the new values of one column from `refill`.
pub async fn start_refill_migration(
    table: &Table,
    state: &TableState,
    next_schema: &TableSchema,
    refill: Option<&Refill>,
) -> Result<()> {
    let aborted_migration = table.aborted_migration.lock().take();
    if let Some(AbortedMigration { epoch, columns, error }) = aborted_migration
        && epoch == state.epoch
        && columns == next_schema.to_sql_columns(table.dialect)
    {
        return Err(error);
    }
    let mut planner = MigrationPlanner::new(table, state, refill);
    for widening in plan_widenings(table, &state.schema, next_schema, refill).await? {
        planner.add_widening(widening);
    }
    if !state.exists {
        planner.orphaned_tables = table.find_observation_tables(next_schema).await?;
    }
    let result = table.execute_plan(&planner.build_plan(next_schema)).await;
    if matches!(result, Err(WarehouseError::Data(_) | WarehouseError::Assertion(AssertionKind::MigratedValues)))
        && !planner.copies.is_empty()
    {
        // If this also fails, the columns are dropped as stale after the next migration.
        let _ = table.execute_plan(&planner.drop_scratch_columns()).await;
    }
    result
}

/// A widened column, and the scratch column that replaces it.
struct PlannedCopy {
    original: SqlColumn,
    scratch: SqlColumn,
    copy: ColumnCopy,
}

/// Collects the widened columns, and then orders their statements into one plan.
struct MigrationPlanner<'a> {
    table: &'a Table,
    state: &'a TableState,
    refill: Option<&'a Refill>,
    scratch_prefix: String,
    record: MigrationRecord,
    copies: Vec<PlannedCopy>,
    /// The internal tables that remain from a dropped table of the same name. They are emptied.
    orphaned_tables: Vec<&'a Ident>,
}

impl<'a> MigrationPlanner<'a> {
    fn new(table: &'a Table, state: &'a TableState, refill: Option<&'a Refill>) -> Self {
        let scratch_prefix = generate_scratch_prefix(state.epoch);
        let record = MigrationRecord { fence: format!("{scratch_prefix}_fence"), ..MigrationRecord::default() };
        Self { table, state, refill, scratch_prefix, record, copies: Vec::new(), orphaned_tables: Vec::new() }
    }

    fn add_widening(&mut self, Widening { previous, from, to, copy }: Widening) {
        self.record.previous.push(previous);
        let Some(copy) = copy else { return self.record.altered.push(to.name) };
        let copy_name = format!("{}_{}", self.scratch_prefix, self.copies.len());
        let scratch = SqlColumn { quoted: self.table.dialect.quote_identifier(&copy_name), ..to };
        self.record.not_null.extend(copy.is_not_null.then(|| scratch.name.clone()));
        self.record.copies.push((scratch.name.clone(), copy_name));
        self.copies.push(PlannedCopy { original: from, scratch, copy });
    }

    /// Lists the table and its observations, each with the copies that it needs, unless it needs none.
    fn list_copies_by_table(&self) -> Vec<(&'a Ident, Vec<&PlannedCopy>)> {
        let list_copies = |name: &'a Ident| {
            let is_needed =
                |copy: &&PlannedCopy| self.table.list_value_tables(&self.state.schema, &copy.original).contains(&name);
            (name, Vec::from_iter(self.copies.iter().filter(is_needed)))
        };
        let tables = [&self.table.name, &self.table.observations].map(list_copies);
        tables.into_iter().filter(|(_, copies)| !copies.is_empty()).collect()
    }

    fn build_plan(&self, next_schema: &TableSchema) -> Vec<Statement> {
        let (table, state, copies_by_table) = (self.table, self.state, self.list_copies_by_table());
        let mut plan = self.refill.map(|refill| refill.preparation.clone()).unwrap_or_default();
        if !self.copies.is_empty() {
            plan.push(table.ledger.assert_epoch(state.epoch, false));
        }
        plan.extend(copies_by_table.iter().flat_map(|(name, copies)| self.add_scratch_columns(name, copies)));
        plan.extend(table.ledger.acquire_lock());
        plan.push(table.ledger.assert_epoch(state.epoch, false));
        plan.extend(copies_by_table.iter().flat_map(|(name, copies)| self.fill_copies(name, copies)));
        plan.extend(self.orphaned_tables.iter().map(|name| Statement::Sql(format!("DELETE FROM {name}"))));

        let (mut schema, mut record) = (next_schema.clone(), self.record.clone());
        let has_new_settings = !state.is_recorded
            || (state.schema.has_observations, &state.schema.write_settings)
                != (schema.has_observations, &schema.write_settings);
        record.creates_observations = schema.has_observations && has_new_settings;
        // A new type can change which keys are equal, how rows are ordered, and which versions differ.
        let is_outdated = schema.needs_rebuild || (state.exists && (has_new_settings || !self.copies.is_empty()));
        schema.needs_rebuild = schema.has_observations && schema.write_settings.is_some() && is_outdated;
        plan.extend([table.ledger.advance_epoch(Some(&schema), Some(&record)), Statement::Commit]);
        plan
    }

    fn build_fence(&self) -> SqlColumn {
        self.table.dialect.build_columns(&[(&self.record.fence, ColumnType::Boolean)]).remove(0)
    }

    fn add_scratch_columns(&self, name: &Ident, copies: &[&PlannedCopy]) -> Vec<Statement> {
        let add_column = |column: &SqlColumn, clauses: &str| {
            let definition = self.table.dialect.format_column_definition(column);
            let clauses = if *name == self.table.name { clauses } else { "" };
            Statement::Sql(format!("ALTER TABLE {name} ADD COLUMN {definition}{clauses}"))
        };
        let add_copies = copies.iter().map(|planned| add_column(&planned.scratch, &planned.copy.clauses));
        add_copies.chain([add_column(&self.build_fence(), "")]).collect()
    }

    /// Returns the statements that fill `copies` in the table `name`. A column that has had no type must be empty.
    fn fill_copies(&self, name: &Ident, copies: &[&PlannedCopy]) -> Vec<Statement> {
        let (mut statements, mut assignments, mut refills) = (Vec::new(), Vec::new(), Vec::new());
        for PlannedCopy { original, scratch, copy } in copies {
            let refill = self.refill.filter(|refill| refill.column == scratch.name);
            if let Some(refill) = refill {
                refills.extend(refill.build_statements(name, &original.quoted, &scratch.quoted, copy.value.is_some()));
            }
            match &copy.value {
                Some(value) => assignments.push(format!("{} = {value}", scratch.quoted)),
                None if refill.is_some() => {}
                None => statements.push(Statement::Assert {
                    kind: AssertionKind::MigratedValues,
                    row_source: format!("{name} WHERE {} IS NOT NULL", original.quoted),
                    expected_count: 0,
                }),
            }
        }
        if !assignments.is_empty() {
            statements.push(Statement::Sql(format!("UPDATE {name} SET {}", join_with_commas(assignments))));
        }
        [statements, refills].concat()
    }

    fn drop_scratch_columns(&self) -> Vec<Statement> {
        let drop_columns = |(name, copies): (&Ident, Vec<&PlannedCopy>)| {
            let columns =
                copies.iter().map(|planned| planned.scratch.quoted.clone()).chain([self.build_fence().quoted]);
            Statement::DropColumns { table: name.clone(), columns: columns.collect() }
        };
        self.list_copies_by_table().into_iter().map(drop_columns).collect()
    }
}
