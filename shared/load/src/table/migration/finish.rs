//! Finishes a recorded migration, or aborts one whose DDL the warehouse rejects.

use std::collections::HashMap;
use std::time::Duration;

use snowchute_core::retry::BackoffPolicy;
use snowchute_model::Column;
use snowchute_warehouse::{CatalogColumn, ErrorDetail, Ident, Result, SqlColumn, Statement, TableKind, WarehouseError};

use crate::schema::{AbortedMigration, MigrationRecord, TableSchema, parse_scratch_epoch};
use crate::table::handle::Table;
use crate::table::snapshot::{TableSnapshot, read_snapshot};

/// The number of times that the DDL may fail on an unchanged catalog before the migration is aborted.
const ATTEMPTS_BEFORE_ABORT: u32 = 3;
const DDL_BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(40), ATTEMPTS_BEFORE_ABORT);

/// Runs the steps of the migration in `snapshot` that remain according to the catalog. A step fails without effect if
/// another process has already run it. The caller must read the state again afterwards.
pub async fn finish_migration(table: &Table, snapshot: &TableSnapshot) -> Result<()> {
    let Some(migration) = PendingMigration::new(table, snapshot) else { return Ok(()) };
    let (plan, mut backoff) = (migration.plan_remaining_steps(), DDL_BACKOFF.start_backoff());
    loop {
        let error = match table.execute_plan(&plan).await {
            Err(error @ (WarehouseError::Statement(_) | WarehouseError::Data(_))) => error,
            result => return result,
        };
        // The delay lets a concurrent process complete the step that may have caused the error.
        backoff.wait_for_retry().await;
        let is_unchanged = read_snapshot(table).await?.is_some_and(|latest| {
            latest.lock_row.epoch == migration.epoch
                && latest.lock_row.migration.is_some()
                && latest.catalog_columns == snapshot.catalog_columns
                && latest.observation_columns == snapshot.observation_columns
        });
        if !is_unchanged {
            return Ok(());
        }
        if backoff.get_retry_count() == ATTEMPTS_BEFORE_ABORT {
            return migration.abort_migration(error).await;
        }
    }
}

/// Drops the scratch columns of migrations that lost a race or crashed before they were recorded. Their epoch has
/// passed, so no process can use them. A failure is only logged.
pub async fn drop_stale_columns(table: &Table, snapshot: &TableSnapshot) {
    let is_stale = |name: &&String| parse_scratch_epoch(name).is_some_and(|epoch| epoch < snapshot.lock_row.epoch);
    let stale_names = snapshot.get_columns().iter().map(|column| &column.name).filter(is_stale);
    let columns: Vec<Ident> = stale_names.map(|name| Ident::from_exact(name)).collect();
    if !columns.is_empty()
        && let Err(error) = table.execute_plan(&[table.drop_columns(columns)]).await
    {
        tracing::debug!("cannot drop stale scratch columns, so the next schema read retries: {error}");
    }
}

/// A recorded migration, and the catalog that shows its progress.
struct PendingMigration<'a> {
    table: &'a Table,
    epoch: u64,
    schema: &'a TableSchema,
    record: &'a MigrationRecord,
    table_exists: bool,
    /// The table's columns, by quoted name in lower case.
    catalog: HashMap<String, &'a CatalogColumn>,
    observation_columns: &'a [CatalogColumn],
}

impl<'a> PendingMigration<'a> {
    /// Returns `None` if `snapshot` has no migration in progress.
    fn new(table: &'a Table, snapshot: &'a TableSnapshot) -> Option<Self> {
        let index_column =
            |column: &'a CatalogColumn| (Ident::from_exact(&column.name).as_sql().to_lowercase(), column);
        Some(Self {
            table,
            epoch: snapshot.lock_row.epoch,
            schema: snapshot.lock_row.schema.as_ref()?,
            record: snapshot.lock_row.migration.as_ref()?,
            table_exists: snapshot.catalog_columns.is_some(),
            catalog: snapshot.get_columns().iter().map(index_column).collect(),
            observation_columns: snapshot.observation_columns.as_deref().unwrap_or_default(),
        })
    }

    fn get_catalog_column(&self, name: &Ident) -> Option<&'a CatalogColumn> {
        self.catalog.get(&name.as_sql().to_lowercase()).copied()
    }

    /// Returns the identifier of the column `name`, or `None` if the table does not have that column.
    fn find_column(&self, name: &str) -> Option<Ident> {
        Some(self.table.dialect.quote_identifier(name)).filter(|column| self.get_catalog_column(column).is_some())
    }

    fn get_copy_name(&self, column: &SqlColumn) -> Option<&'a str> {
        self.record.copies.iter().find(|(name, _)| *name == column.name).map(|(_, copy)| copy.as_str())
    }

    fn plan_remaining_steps(&self) -> Vec<Statement> {
        let (table, columns) = (self.table, self.schema.to_sql_columns(self.table.dialect));
        let mut plan = vec![table.ledger.assert_epoch(self.epoch, true)];
        if let Some(fence) = self.find_column(&self.record.fence) {
            let originals = columns.iter().filter(|column| self.get_copy_name(column).is_some());
            plan.push(table.drop_columns(originals.map(|column| column.quoted.clone()).chain([fence]).collect()));
        }
        plan.extend(self.replace_observation_columns(&columns));
        if self.record.creates_observations {
            plan.extend(table.create_observation_tables(self.schema));
        }
        match self.table_exists {
            true => plan.extend(columns.iter().flat_map(|column| self.plan_column_steps(column))),
            false => plan.push(table.dialect.build_create_table(TableKind::IfNotExists, &table.name, &columns)),
        }
        plan.push(table.ledger.clear_migration(self.epoch));
        plan
    }

    /// Returns the remaining steps that replace the widened `columns` of the observations. They run after the table's
    /// originals are dropped and before its copies are renamed, when the migration can no longer be aborted.
    fn replace_observation_columns(&self, columns: &[SqlColumn]) -> Vec<Statement> {
        let observations = &self.table.observations;
        let find_scratch = |name: &str| {
            let is_present = self.observation_columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
            is_present.then(|| self.table.dialect.quote_identifier(name))
        };
        // If the table has lost a copy, the migration is being aborted.
        let find_copy = |column: &SqlColumn| {
            let name = self.get_copy_name(column).filter(|name| self.find_column(name).is_some())?;
            Some((column.quoted.clone(), find_scratch(name)?))
        };
        let (copies, mut plan): (Vec<_>, _) = (columns.iter().filter_map(find_copy).collect(), Vec::new());
        if let Some(fence) = find_scratch(&self.record.fence).filter(|_| !copies.is_empty()) {
            let columns = copies.iter().map(|(original, _)| original.clone()).chain([fence]).collect();
            plan.push(Statement::DropColumns { table: observations.clone(), columns });
        }
        for (original, copy) in copies {
            plan.push(Statement::Sql(format!("ALTER TABLE {observations} RENAME COLUMN {copy} TO {original}")));
        }
        plan
    }

    fn plan_column_steps(&self, column: &SqlColumn) -> impl Iterator<Item = Statement> {
        let (table, name) = (self.table, &column.quoted);
        let alter_table = |action: String| Statement::Sql(format!("ALTER TABLE {} {action}", table.name));
        let copy = self.get_copy_name(column).and_then(|copy_name| self.find_column(copy_name));
        let change = match (copy, self.get_catalog_column(name)) {
            (Some(copy), _) => Some(alter_table(format!("RENAME COLUMN {copy} TO {name}"))),
            (None, None) => Some(table.add_column(column)),
            (None, Some(CatalogColumn { collation, .. })) if self.record.altered.contains(&column.name) => {
                // Snowflake rejects a type whose collation differs from the column's.
                let type_name = table.dialect.format_type(column.column_type);
                Some(alter_table(format!("ALTER COLUMN {name} SET DATA TYPE {type_name}{collation}")))
            }
            (None, Some(_)) => None,
        };
        let is_not_null = self.record.not_null.contains(&column.name);
        change.into_iter().chain(is_not_null.then(|| alter_table(format!("ALTER COLUMN {name} SET NOT NULL"))))
    }

    /// Records the table's actual schema, and retains `error` for the load that requested the migration. The copies are
    /// dropped in the same statement as the fence, so an abort and a concurrent completion cannot both drop columns.
    async fn abort_migration(&self, error: WarehouseError) -> Result<()> {
        let (table, copies) = (self.table, &self.record.copies);
        if let Some(fence) = self.find_column(&self.record.fence) {
            let columns = copies.iter().map(|(_, copy)| table.dialect.quote_identifier(copy)).chain([fence]).collect();
            table.execute_plan(&[table.drop_columns(columns)]).await?;
        } else if copies.iter().any(|(_, copy)| self.find_column(copy).is_some()) {
            // The original columns are dropped and the copies contain the data, so the migration must be completed.
            return Err(error);
        }
        let actual_schema = self.table_exists.then(|| self.build_actual_schema());
        let mut plan = Vec::from(table.ledger.acquire_lock());
        plan.extend([
            table.ledger.assert_epoch(self.epoch, true),
            table.ledger.advance_epoch(actual_schema.as_ref(), None),
            Statement::Commit,
        ]);
        table.execute_plan(&plan).await?;
        tracing::warn!(event = "migration_aborted", table = table.label, "the schema change was aborted: {error}");
        let (epoch, columns) = (self.epoch + 1, self.schema.to_sql_columns(table.dialect));
        *table.aborted_migration.lock() = Some(AbortedMigration { epoch, columns, error: classify_ddl_error(error) });
        Ok(())
    }

    /// Returns the migration's schema without the changes that the catalog does not have.
    fn build_actual_schema(&self) -> TableSchema {
        let dialect = self.table.dialect;
        let restore_column = |column: &Column| {
            let sql_column = dialect.to_sql_column(column);
            let catalog_type = dialect.parse_type(&self.get_catalog_column(&sql_column.quoted)?.type_name);
            let was_changed = dialect.format_type(catalog_type) == dialect.format_type(sql_column.column_type);
            let previous = self.record.previous.iter().find(|previous| previous.name == column.name && !was_changed);
            Some(previous.unwrap_or(column).clone())
        };
        let mut schema = self.schema.clone();
        schema.columns = self.schema.columns.iter().filter_map(restore_column).collect();
        schema.metadata.retain(|name| self.find_column(name).is_some());
        schema
    }
}

/// DDL that is invalid for this table refuses the load. After another error, such as a missing grant, it is retried.
fn classify_ddl_error(error: WarehouseError) -> WarehouseError {
    let lower_case = error.to_string().to_lowercase();
    if !["compilation error", "cannot drop", "too many columns"].iter().any(|phrase| lower_case.contains(phrase)) {
        return error;
    }
    let context = "the warehouse rejected the schema change that the source requires";
    WarehouseError::Data(ErrorDetail::from_source(context, error))
}
