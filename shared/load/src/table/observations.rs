//! Creates the internal tables of a table that retains observations, and keeps their columns equal to its own.

use snowchute_model::{ColumnType, column_names};
use snowchute_warehouse::{CatalogColumn, Ident, Result, SqlColumn, Statement, TableKind, WarehouseError, join_with};

use super::handle::Table;
use super::snapshot::TableSnapshot;
use crate::schema::{METADATA_COLUMNS, TableSchema, parse_scratch_epoch};

/// The columns of the table of snapshots, other than its metadata. `scope` is a hash of the key values that the path
/// provides, and `is_dated` is set if the path also provides every `order_by` column.
const SNAPSHOT_COLUMNS: [(&str, ColumnType); 3] =
    [("scope", ColumnType::TEXT), ("is_complete", ColumnType::Integer), ("is_dated", ColumnType::Integer)];

impl Table {
    /// Lists the tables that store `column`: this one, and its observations if they have that column.
    pub fn list_value_tables(&self, schema: &TableSchema, column: &SqlColumn) -> Vec<&Ident> {
        let is_observed = schema.has_observations
            && schema.list_observed_columns(self.dialect).iter().any(|observed| observed.name == column.name);
        [&self.name].into_iter().chain(is_observed.then_some(&self.observations)).collect()
    }

    /// Returns a query for the distinct values of `expression` in the stored rows in which `column` is not null.
    pub fn select_distinct_values(&self, schema: &TableSchema, expression: &str, column: &SqlColumn) -> String {
        let select_values =
            |name| format!("SELECT DISTINCT {expression} FROM {name} WHERE {} IS NOT NULL", column.quoted);
        join_with(" UNION ", self.list_value_tables(schema, column).into_iter().map(select_values))
    }

    /// Lists the internal tables that `schema` requires.
    pub fn list_observation_tables(&self, schema: &TableSchema) -> Vec<&Ident> {
        let tables = [(&self.observations, schema.has_observations), (&self.snapshots, schema.is_snapshot())];
        tables.into_iter().filter_map(|(name, is_required)| is_required.then_some(name)).collect()
    }

    /// Returns those of [`Self::list_observation_tables`] that exist.
    pub async fn find_observation_tables(&self, schema: &TableSchema) -> Result<Vec<&Ident>> {
        let mut existing_tables = Vec::new();
        for name in self.list_observation_tables(schema) {
            existing_tables.extend(self.warehouse.describe_table(name, &self.label).await?.map(|_| name));
        }
        Ok(existing_tables)
    }

    /// Returns the statements that create the internal tables that `schema` requires, unless they exist.
    pub fn create_observation_tables(&self, schema: &TableSchema) -> Vec<Statement> {
        let create_table = |name: &Ident| {
            let metadata = METADATA_COLUMNS.into_iter().filter(|(name, _)| *name != column_names::SOURCE_ROW);
            let columns = match *name == self.observations {
                true => schema.list_observed_columns(self.dialect),
                false => self.dialect.build_columns(&Vec::from_iter(SNAPSHOT_COLUMNS.into_iter().chain(metadata))),
            };
            self.dialect.build_create_table(TableKind::IfNotExists, name, &columns)
        };
        self.list_observation_tables(schema).into_iter().map(create_table).collect()
    }

    /// Returns the statements that drop the internal tables that `schema` does not require, if they exist.
    pub fn drop_unused_observation_tables(&self, schema: &TableSchema) -> Vec<Statement> {
        let required_tables = self.list_observation_tables(schema);
        let unused_tables =
            [&self.observations, &self.snapshots].into_iter().filter(|name| !required_tables.contains(name));
        unused_tables.map(|name| Statement::Sql(format!("DROP TABLE IF EXISTS {name}"))).collect()
    }

    /// Returns the statements that add and resize the columns of the observations to match the table, which a migration
    /// or a user has altered, and that drop stale scratch columns. The plan is empty if they already match.
    pub(super) fn plan_observation_columns(&self, snapshot: &TableSnapshot) -> Result<Vec<Statement>> {
        let Some(catalog) = snapshot.observation_columns.as_ref().filter(|_| snapshot.catalog_columns.is_some()) else {
            return Ok(Vec::new());
        };
        let (mut plan, epoch) = (Vec::new(), snapshot.lock_row.epoch);
        for column in snapshot.to_state(self.dialect).schema.list_observed_columns(self.dialect) {
            let existing = catalog.iter().find(|existing| Ident::from_exact(&existing.name) == column.quoted);
            plan.extend(self.plan_observation_column(&column, existing)?);
        }
        let is_stale = |name: &&String| parse_scratch_epoch(name).is_some_and(|created| created < epoch);
        let stale_names = catalog.iter().map(|column| &column.name).filter(is_stale);
        let columns: Vec<Ident> = stale_names.map(|name| Ident::from_exact(name)).collect();
        if !columns.is_empty() {
            plan.push(Statement::DropColumns { table: self.observations.clone(), columns });
        }
        if !plan.is_empty() {
            plan.insert(0, self.ledger.assert_epoch(epoch, false));
        }
        Ok(plan)
    }

    fn plan_observation_column(
        &self,
        column: &SqlColumn,
        existing: Option<&CatalogColumn>,
    ) -> Result<Option<Statement>> {
        let (Self { dialect, observations, .. }, name) = (self, &column.quoted);
        let type_name = dialect.format_type(column.column_type);
        let action = match existing {
            None => format!("ADD COLUMN {}", dialect.format_column_definition(column)),
            Some(existing) if dialect.format_type(dialect.parse_type(&existing.type_name)) == type_name => {
                return Ok(None);
            }
            Some(_) if dialect.can_resize_column() => format!("ALTER COLUMN {name} SET DATA TYPE {type_name}"),
            Some(existing) => {
                let message = format!(
                    "the column {} is {type_name} in {}, but {} in its observations {observations}; change or drop it \
                     there too",
                    column.name, self.label, existing.type_name
                );
                return Err(WarehouseError::Unavailable(message.into()));
            }
        };
        Ok(Some(Statement::Sql(format!("ALTER TABLE {observations} {action}"))))
    }
}
