//! The [`Warehouse`] implementation for SQLite.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rusqlite::Connection;
use snowchute_core::Error;
use snowchute_core::storage::{BlockingReadContext, Bucket};

use super::connection::{open_connection, roll_back_transaction};
use super::dialect::DIALECT;
use super::{execute, results};
use crate::catalog::{CatalogColumn, TableDefinition};
use crate::dialect::{Dialect, Namespace};
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::pipe_api::PipeApi;
use crate::query_result::ResultPage;
use crate::quote::Ident;
use crate::statement::Statement;
use crate::warehouse::Warehouse;

/// One connection, on which requests run one at a time.
pub struct Sqlite {
    connection: Arc<Mutex<Connection>>,
    work_bucket: Bucket,
    namespace: Namespace,
    identity: String,
}

impl Sqlite {
    /// Opens the database at `path`, and creates it and its directory if necessary. Copies read from `work_bucket`.
    pub fn open_database(path: &Path, work_bucket: &Bucket) -> snowchute_core::Result<Self> {
        let context = format!("cannot open {}", path.display());
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| Error::from_source(&context, error))?;
        let (connection, identity) = open_connection(path).map_err(|error| Error::from_source(&context, error))?;
        let connection = Arc::new(Mutex::new(connection));
        Ok(Self { connection, work_bucket: work_bucket.clone(), namespace: Namespace::default(), identity })
    }

    /// Starts `operation` immediately on a blocking thread, and rolls back any transaction that it leaves open.
    fn spawn_operation<T: Send + 'static, Operation: FnOnce(&Connection) -> Result<T> + Send + 'static>(
        &self,
        operation: Operation,
    ) -> impl Future<Output = Result<T>> + use<T, Operation> {
        let connection = self.connection.clone();
        let task = tokio::task::spawn_blocking(move || {
            let connection = connection.lock();
            let result = operation(&connection);
            roll_back_transaction(&connection)?;
            result
        });
        async { task.await.unwrap_or_else(|error| Err(WarehouseError::Unavailable(ErrorDetail::from_error(error)))) }
    }
}

#[async_trait]
impl Warehouse for Sqlite {
    fn get_dialect(&self) -> &'static dyn Dialect {
        DIALECT
    }

    fn get_namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn get_identity(&self) -> String {
        format!("sqlite/{}", self.identity)
    }

    async fn execute_plan(&self, plan: &[Statement], _tag: &str) -> Result<()> {
        let (plan, work_bucket, read_context) =
            (plan.to_vec(), self.work_bucket.clone(), BlockingReadContext::default());
        self.spawn_operation(move |connection| execute::execute_plan(connection, &plan, &work_bucket, &read_context))
            .await
    }

    fn stream_query<'a>(&'a self, sql: &'a str, _tag: &'a str) -> BoxStream<'a, Result<ResultPage>> {
        let (sql, (sender, mut receiver)) = (sql.to_owned(), tokio::sync::mpsc::channel(2));
        let completion = self.spawn_operation(move |connection| {
            results::run_query(connection, &sql, &mut |page| sender.blocking_send(page).is_ok())
        });
        let pages = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        pages.chain(stream::once(completion).filter_map(|result| async { result.err().map(Err) })).boxed()
    }

    async fn describe_table(&self, table: &Ident, _tag: &str) -> Result<Option<Vec<CatalogColumn>>> {
        let pragma = format!("PRAGMA table_xinfo({table})");
        self.spawn_operation(move |connection| {
            // Without a preceding query, the pragma would use this connection's cached schema.
            connection.query_one("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
            let columns: Vec<_> =
                connection.prepare(&pragma)?.query_map([], parse_column)?.collect::<Result<_, _>>()?;
            Ok(Some(columns).filter(|columns| !columns.is_empty()))
        })
        .await
    }

    /// SQLite has no policies, tags or clustering keys.
    async fn fetch_table_definition(&self, _table: &Ident, _tag: &str) -> Result<TableDefinition> {
        Ok(TableDefinition::default())
    }

    fn is_policy_exempt(&self) -> bool {
        true
    }

    /// The connection sets its own parameters when it is opened.
    async fn verify_session_parameters(&self) -> Result<()> {
        Ok(())
    }

    fn get_pipe_api(&self) -> Option<&dyn PipeApi> {
        None
    }
}

/// Parses one row of `PRAGMA table_xinfo`.
fn parse_column(row: &rusqlite::Row) -> rusqlite::Result<CatalogColumn> {
    let (type_name, is_primary_key): (String, bool) = (row.get("type")?, row.get("pk")?);
    let (default, is_not_null): (Option<String>, bool) = (row.get("dflt_value")?, row.get("notnull")?);
    let is_rowid_alias = is_primary_key && type_name.eq_ignore_ascii_case("integer");
    Ok(CatalogColumn {
        name: row.get("name")?,
        type_name,
        requires_value: is_not_null && !is_rowid_alias && default.is_none(),
        is_not_null,
        has_key_constraint: is_primary_key,
        default: default.unwrap_or_default(),
        ..CatalogColumn::default()
    })
}
