//! The interface that each driver implements.

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use snowchute_core::Deadline;

use crate::catalog::{CatalogColumn, TableDefinition};
use crate::dialect::{Dialect, Namespace};
use crate::error::Result;
use crate::pipe_api::PipeApi;
use crate::query_result::{Datum, ResultPage};
use crate::quote::Ident;
use crate::statement::Statement;

/// A connection to a warehouse. All methods may be called concurrently, and from several processes.
///
/// Each `tag` parameter labels the request in the warehouse's query history.
#[async_trait]
pub trait Warehouse: Send + Sync {
    fn get_dialect(&self) -> &'static dyn Dialect;

    fn get_namespace(&self) -> &Namespace;

    /// Returns a stable string that is unique to this warehouse. Receipts are stored under its hash.
    fn get_identity(&self) -> String;

    /// Runs `plan` as one request. After any error except [`Unavailable`](crate::WarehouseError::Unavailable), its
    /// transaction has been rolled back. A driver may retry a request whose response was lost, so a plan that must not
    /// apply twice has to contain an assertion that prevents it.
    async fn execute_plan(&self, plan: &[Statement], tag: &str) -> Result<()>;

    /// Runs the query `sql`, and streams its result.
    fn stream_query<'a>(&'a self, sql: &'a str, tag: &'a str) -> BoxStream<'a, Result<ResultPage>>;

    /// Runs the query `sql`, and collects all rows in memory.
    async fn query_rows(&self, sql: &str, tag: &str) -> Result<Vec<Vec<Datum>>> {
        self.stream_query(sql, tag).map_ok(|page| page.rows).try_concat().await
    }

    /// Returns the columns of `table`, or `None` if it does not exist.
    async fn describe_table(&self, table: &Ident, tag: &str) -> Result<Option<Vec<CatalogColumn>>>;

    /// Returns the policies, tags and clustering key of `table`, or the default definition if it does not exist.
    async fn fetch_table_definition(&self, table: &Ident, tag: &str) -> Result<TableDefinition>;

    /// Returns whether every query is known to see all rows and unmasked values, whatever policies a table has.
    fn is_policy_exempt(&self) -> bool;

    /// Creates the schemas and the stage that loading `table` needs, where no deployment provides them. The error
    /// contains the grants that the role lacks.
    async fn prepare_schemas(&self, _table: &Ident) -> Result<()> {
        Ok(())
    }

    /// Verifies the session parameters that a commit requires. The error contains the statement that sets them.
    async fn verify_session_parameters(&self) -> Result<()>;

    /// Allows requests to run until `deadline`. After the first call, no request outlives the latest deadline passed
    /// in. A driver whose requests end with its process need not implement this.
    fn extend_deadline(&self, _deadline: &Deadline) {}

    /// Returns the Snowpipe API, or `None` if the warehouse has no pipes.
    fn get_pipe_api(&self) -> Option<&dyn PipeApi>;
}
