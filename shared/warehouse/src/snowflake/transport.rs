//! The interface of the two protocols that run SQL: the SQL API, and a session as Snowflake's drivers have it.

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::error::Result;
use crate::query_result::{Datum, ResultPage};

/// A field of the session context of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextField {
    Database,
    Schema,
    Warehouse,
    Role,
}

impl ContextField {
    pub const ALL: [Self; 4] = [Self::Database, Self::Schema, Self::Warehouse, Self::Role];
}

/// In each method, the request has at least the fields in `context`, and `tag` labels it in the query history.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Runs `statements` in order until one fails. No other request shares their transaction or temporary tables.
    async fn run_statements(&self, context: &[ContextField], statements: &[String], tag: &str) -> Result<()>;

    /// Runs the query `sql`, and fetches each further page of its result when the stream reaches it.
    fn stream_query<'a>(
        &'a self,
        context: &'a [ContextField],
        sql: &'a str,
        tag: &'a str,
    ) -> BoxStream<'a, Result<ResultPage>>;
}

impl dyn Transport {
    /// Runs a `SHOW`, `DESCRIBE` or `LIST`, and selects `columns` by name because their order may change.
    pub async fn query_named_columns<const N: usize>(
        &self,
        context: &[ContextField],
        sql: &str,
        tag: &str,
        columns: [&str; N],
    ) -> Result<Vec<[String; N]>> {
        let select_columns = |page: ResultPage| {
            let indices = columns.map(|column| page.columns.iter().position(|name| name.eq_ignore_ascii_case(column)));
            let select_cells =
                |row: &Vec<Datum>| indices.map(|index| index.map_or("", |index| row[index].as_str()).to_owned());
            page.rows.iter().map(select_cells).collect::<Vec<_>>()
        };
        self.stream_query(context, sql, tag).map_ok(select_columns).try_concat().await
    }
}

/// Returns the value of the `QUERY_TAG` parameter for `tag`.
pub fn format_query_tag(tag: &str) -> String {
    serde_json::json!({ "app": "snowchute", "for": tag }).to_string()
}
