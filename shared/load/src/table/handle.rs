//! The names of a table and its companion objects, and the guarded execution of statements on them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use parking_lot::Mutex;
use snowchute_config::{Config, Pipeline, REJECTS_SUFFIX};
use snowchute_convert::REJECT_COLUMNS;
use snowchute_core::{Error, hash_parts};
use snowchute_warehouse::{
    AssertionKind, CatalogColumn, Datum, Dialect, Ident, Namespace, PolicyGuard, Result, ResultPage, SqlColumn,
    Statement, TableKind, Warehouse, WarehouseError,
};

use crate::ledger::{Ledger, LedgerEntry, LedgerFilter, SnapshotGuard, decode_entries};
use crate::schema::{AbortedMigration, METADATA_COLUMNS, TableSchema, TableState};

/// One table of one warehouse. It may be shared between tasks, and other processes may use the same table.
pub struct Table {
    pub warehouse: Arc<dyn Warehouse>,
    pub dialect: &'static dyn Dialect,
    /// The unquoted name, for messages and query tags.
    pub label: String,
    /// Identifies this table and its warehouse in the keys of the work bucket.
    pub destination: String,
    /// The unquoted prefix of the names of the table's ledger and pipes.
    pub name_prefix: String,
    pub name: Ident,
    /// The table of rejected rows.
    pub rejects: Ident,
    /// The table of the keys for which a fetch returned no records.
    pub empty_keys: Ident,
    /// The table of every loaded row. It exists only if the schema has observations.
    pub observations: Ident,
    /// The table with a row for each loaded snapshot. It exists only with `snapshot`.
    pub snapshots: Ident,
    pub ledger: Ledger,
    /// `None` if the warehouse has no stale snapshots.
    pub snapshot_guard: Option<Arc<SnapshotGuard>>,
    policy_guard: PolicyGuard,
    location: TableLocation,
    /// The unquoted name of the parent, if this is a child table.
    pub(super) parent_name: Option<String>,
    children: Mutex<HashMap<String, Arc<Table>>>,
    pub(super) cached_state: tokio::sync::Mutex<Option<Arc<TableState>>>,
    pub(super) aborted_migration: Mutex<Option<AbortedMigration>>,
}

/// The unquoted parts of a table's name.
#[derive(Clone)]
struct TableLocation {
    namespace: Namespace,
    schema: String,
    /// The schema, qualified with its database unless that is the default.
    schema_label: String,
    table: String,
}

impl Table {
    /// Sends no request. Fails if `pipeline` has no table.
    pub fn new(warehouse: &Arc<dyn Warehouse>, config: &Config, pipeline: &Pipeline) -> snowchute_core::Result<Self> {
        let Some((schema, table)) = config.resolve_table(pipeline) else {
            return Err(Error::Config(format!("the pipeline `{}` has no table", pipeline.name)));
        };
        let mut namespace = warehouse.get_namespace().clone();
        // A table's ledger is in its database, so that the two are cloned, replicated and restored together.
        if let Some(database) = schema.and_then(|schema| schema.database) {
            namespace.database = database.to_string();
        }
        let schema_label = schema.map(|schema| schema.to_string()).unwrap_or_default();
        let schema = schema.map(|schema| schema.name.to_string()).unwrap_or_default();
        Ok(Self::from_location(warehouse, TableLocation { namespace, schema, schema_label, table: table.to_string() }))
    }

    fn from_location(warehouse: &Arc<dyn Warehouse>, location: TableLocation) -> Self {
        let (dialect, TableLocation { namespace, schema, schema_label, table }) = (warehouse.get_dialect(), &location);
        let label = dialect.format_table_label(schema_label, table);
        let name_prefix = dialect.format_internal_prefix(schema, table);
        let name = dialect.qualify_name(namespace, schema, table);
        let ledger = Ledger::new(dialect.qualify_internal_name(namespace, &name_prefix), name.clone(), dialect);
        Self {
            warehouse: warehouse.clone(),
            dialect,
            destination: format!("{table}-{}", &hash_parts(&[&warehouse.get_identity(), schema_label, table])[..16]),
            rejects: dialect.qualify_name(namespace, schema, &format!("{table}{REJECTS_SUFFIX}")),
            empty_keys: dialect.qualify_internal_name(namespace, &format!("{name_prefix}__empty_keys")),
            observations: dialect.qualify_internal_name(namespace, &format!("{name_prefix}$observations")),
            snapshots: dialect.qualify_internal_name(namespace, &format!("{name_prefix}$snapshots")),
            snapshot_guard: dialect
                .has_stale_snapshots()
                .then(|| SnapshotGuard::new(warehouse.clone(), ledger.clone(), namespace, &name_prefix, label.clone()))
                .map(Arc::new),
            policy_guard: PolicyGuard::new(warehouse.clone(), name.clone(), label.clone()),
            label,
            name_prefix,
            name,
            ledger,
            cached_state: tokio::sync::Mutex::default(),
            aborted_migration: Mutex::default(),
            location,
            parent_name: None,
            children: Mutex::default(),
        }
    }

    /// Returns the child table `name`, which is in this table's schema and shares its lock. Sends no request.
    pub fn get_child(&self, name: &str) -> Arc<Self> {
        let create_child = || {
            let location = TableLocation { table: name.to_owned(), ..self.location.clone() };
            let child = Self::from_location(&self.warehouse, location);
            Arc::new(Self {
                ledger: child.ledger.with_lock_of(&self.ledger),
                snapshot_guard: self.snapshot_guard.clone(),
                parent_name: Some(self.location.table.clone()),
                ..child
            })
        };
        self.children.lock().entry(name.to_owned()).or_insert_with(create_child).clone()
    }

    /// Iterates over the children that `schema` lists and that have been created, each with its state.
    pub fn iter_children<'a>(&'a self, schema: &'a TableSchema) -> impl Iterator<Item = (Arc<Self>, &'a TableState)> {
        let children = schema.children.iter().filter(|(_, state)| state.schema.parent_table.is_some());
        children.map(|(name, state)| (self.get_child(name), state))
    }

    /// Returns a name for a temporary table. `purpose` must be unique within the plan.
    pub fn generate_temporary_name(&self, purpose: &str) -> Ident {
        self.dialect.generate_temporary_name(self.warehouse.get_namespace(), purpose)
    }

    /// Returns the columns of the rejects table.
    pub fn list_reject_columns(&self) -> Vec<SqlColumn> {
        self.dialect.build_columns(&[REJECT_COLUMNS, METADATA_COLUMNS].concat())
    }

    pub fn create_rejects_table(&self) -> Statement {
        self.dialect.build_create_table(TableKind::IfNotExists, &self.rejects, &self.list_reject_columns())
    }

    pub fn add_column(&self, column: &SqlColumn) -> Statement {
        Statement::Sql(format!(
            "ALTER TABLE {} ADD COLUMN {}",
            self.name,
            self.dialect.format_column_definition(column)
        ))
    }

    pub(super) fn drop_columns(&self, columns: Vec<Ident>) -> Statement {
        Statement::DropColumns { table: self.name.clone(), columns }
    }

    /// Returns the statements that delete the loaded and the rejected rows of `loads`.
    pub fn delete_rows<'a>(&self, loads: impl Iterator<Item = &'a LedgerEntry> + Clone) -> Vec<Statement> {
        let build_delete = |table: &Ident, get_row_count: fn(&LedgerEntry) -> u64| {
            let nonempty_loads = loads.clone().filter(|load| get_row_count(load) > 0);
            let load_ids = self.dialect.quote_literal_list(nonempty_loads.map(|load| &load.load_id));
            (!load_ids.is_empty())
                .then(|| Statement::Sql(format!("DELETE FROM {table} WHERE _load_id IN ({load_ids})")))
        };
        let delete_loaded = build_delete(&self.name, |load| load.rows_loaded);
        delete_loaded.into_iter().chain(build_delete(&self.rejects, |load| load.rows_rejected)).collect()
    }

    /// Runs `plan`, which has at most one transaction. Fails without running it if it would read the table or a child
    /// through a policy. Retries it if it reads a stale snapshot under the lock.
    pub async fn execute_plan(&self, plan: &[Statement]) -> Result<()> {
        let children: Vec<Arc<Self>> = self.children.lock().values().cloned().collect();
        let guards: Vec<_> = children.iter().map(|child| &child.policy_guard).chain([&self.policy_guard]).collect();
        let mut asserted_plan = Cow::Borrowed(plan);
        for guard in &guards {
            match guard.prepend_assertion(&asserted_plan) {
                Some(extended_plan) => asserted_plan = Cow::Owned(extended_plan),
                None => guard.check_plan(plan).await?,
            }
        }
        match self.execute_on_current_snapshot(&asserted_plan).await {
            Err(WarehouseError::Assertion(AssertionKind::Policy)) => {}
            result => return result,
        }
        for guard in guards {
            guard.check_plan(plan).await?;
        }
        self.execute_on_current_snapshot(plan).await
    }

    async fn execute_on_current_snapshot(&self, plan: &[Statement]) -> Result<()> {
        match &self.snapshot_guard {
            Some(snapshot_guard) => snapshot_guard.execute_plan(plan).await,
            None => self.warehouse.execute_plan(plan, &self.label).await,
        }
    }

    /// Runs the query `sql`. Fails without running it if it would read the table through a policy.
    pub async fn query_rows(&self, sql: &str) -> Result<Vec<Vec<Datum>>> {
        self.policy_guard.check_query(sql).await?;
        self.warehouse.query_rows(sql, &self.label).await
    }

    /// Returns the ledger's entries that match `filter`, in commit order, or none if the ledger does not exist.
    pub async fn read_entries(&self, filter: &LedgerFilter<'_>) -> Result<Vec<LedgerEntry>> {
        let sql = self.ledger.select_entries(filter);
        let pages: Vec<ResultPage> = match self.warehouse.stream_query(&sql, &self.label).try_collect().await {
            Err(WarehouseError::NotFound(_)) => Vec::new(),
            pages => pages?,
        };
        decode_entries(&pages).map_err(|cause| {
            let message =
                format!("the ledger {} has an invalid entry: {cause}; correct or restore it", self.ledger.name);
            WarehouseError::Unavailable(message.into())
        })
    }

    /// Returns the table's columns in the catalog, or `None` if it does not exist.
    pub(super) async fn fetch_catalog_columns(&self) -> Result<Option<Vec<CatalogColumn>>> {
        self.warehouse.describe_table(&self.name, &self.label).await
    }
}
