//! Runs requests in the process's session, with the isolation that each SQL API request has.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use snowchute_config as config;
use snowchute_core::snowflake_login::SnowflakeLogin;

use super::lease::SessionLease;
use crate::error::{Result, WarehouseError};
use crate::query_result::ResultPage;
use crate::quote::Ident;
use crate::snowflake::client::{Client, RequestContext};
use crate::snowflake::lexer::parse_quoted_name;
use crate::snowflake::results::{RowType, Rows, decode_page};
use crate::snowflake::syntax::quote_path;
use crate::snowflake::transport::{ContextField, Transport};

pub struct Session {
    client: Arc<Client>,
    config: config::Snowflake,
    login: Arc<SnowflakeLogin>,
}

#[derive(Deserialize)]
struct QueryResult {
    rowtype: Vec<RowType>,
    /// Required, so that a result in the Arrow format is an error instead of empty.
    rowset: Rows,
    /// The rows that follow `rowset`, in cloud storage.
    chunks: Option<Vec<Chunk>>,
    #[serde(rename = "chunkHeaders")]
    chunk_headers: Option<HashMap<String, String>>,
    /// The key of the chunks in S3, if `chunk_headers` does not contain it.
    qrmk: Option<String>,
}

#[derive(Deserialize)]
struct Chunk {
    url: String,
}

impl Session {
    /// Sends no request.
    pub fn new(client: Arc<Client>, config: config::Snowflake, login: Arc<SnowflakeLogin>) -> Self {
        Self { client, config, login }
    }

    /// Runs the single statement `sql`, and returns the data of its response.
    pub async fn fetch_data<T: DeserializeOwned>(&self, sql: &str, tag: &str) -> Result<T> {
        let mut lease = self.acquire_lease().await?;
        let result = lease.run_statement(sql, tag).await;
        if has_ended(&result) {
            lease.release_session();
        }
        result?.parse_data()
    }

    async fn acquire_lease(&self) -> Result<SessionLease<'_>> {
        SessionLease::acquire_session(&self.client, &self.config, &self.login).await
    }

    async fn fetch_chunk(&self, result: Arc<QueryResult>, index: usize) -> Result<ResultPage> {
        let key_headers = result.qrmk.as_deref().filter(|_| result.chunk_headers.is_none()).map(|key| {
            [
                ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
                ("x-amz-server-side-encryption-customer-key", key),
            ]
        });
        let build_request = |RequestContext { http_client, .. }: RequestContext| {
            let headers = result.chunk_headers.iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()));
            let request = http_client.get(&result.chunks.as_deref().unwrap_or_default()[index].url);
            headers
                .chain(key_headers.into_iter().flatten())
                .fold(request, |request, (name, value)| request.header(name, value))
        };
        let response = self.client.send_without_bearer_token(build_request).await?;
        // A chunk is the content of a JSON array, without the brackets.
        let rows = serde_json::from_slice(&[b"[", &response.body[..], b"]"].concat());
        match rows {
            Ok(rows) if response.status.is_success() => Ok(decode_page(&result.rowtype, rows)),
            _ => Err(WarehouseError::Unavailable(
                format!("cannot download a part of the query's result: HTTP {}", response.status).into(),
            )),
        }
    }
}

#[async_trait]
impl Transport for Session {
    /// Snowflake accepts several statements in one request only from its own drivers, so each is a request. A plan's
    /// transaction is a single statement.
    async fn run_statements(&self, context: &[ContextField], statements: &[String], tag: &str) -> Result<()> {
        // `CREATE SCHEMA` changes the session's schema, and the login ignores one that does not exist yet.
        let schema = quote_path([self.config.database.as_str(), self.config.schema.as_str()]);
        let use_schema = context.contains(&ContextField::Schema).then(|| format!("USE SCHEMA {schema}"));
        let (mut lease, mut result, mut cleanup) = (self.acquire_lease().await?, Ok(()), Vec::new());
        for sql in use_schema.iter().chain(statements) {
            result = lease.run_statement(sql, tag).await.map(drop);
            if result.is_err() {
                cleanup.insert(0, "ROLLBACK".to_owned());
                break;
            }
            cleanup.extend(find_temporary_table(sql).map(|table| format!("DROP TABLE IF EXISTS {table}")));
        }
        if has_ended(&result) {
            for sql in &cleanup {
                if lease.run_statement(sql, tag).await.is_err() {
                    return result;
                }
            }
            lease.release_session();
        }
        result
    }

    fn stream_query<'a>(
        &'a self,
        _: &'a [ContextField],
        sql: &'a str,
        tag: &'a str,
    ) -> BoxStream<'a, Result<ResultPage>> {
        let start_query = async move {
            let mut result: QueryResult = self.fetch_data(sql, tag).await?;
            let first_page = decode_page(&result.rowtype, std::mem::take(&mut result.rowset));
            let (indices, result) = (0..result.chunks.as_ref().map_or(0, Vec::len), Arc::new(result));
            let remaining_pages = stream::iter(indices).then(move |index| self.fetch_chunk(result.clone(), index));
            Ok(stream::iter([Ok(first_page)]).chain(remaining_pages))
        };
        start_query.try_flatten_stream().boxed()
    }
}

/// Returns whether the statement that produced `result` is known not to be running.
fn has_ended<T>(result: &Result<T>) -> bool {
    !matches!(result, Err(WarehouseError::Unavailable(_)))
}

/// Returns the temporary table that `sql` creates, if it creates one.
fn find_temporary_table(sql: &str) -> Option<Ident> {
    let parts = parse_quoted_name(sql.strip_prefix("CREATE TEMPORARY TABLE ")?);
    (!parts.is_empty()).then(|| Ident::from_parts(parts.iter().map(|part| Ident::from_exact(part))))
}
