//! Snowflake's SQL API: submits statements, polls until they complete, and fetches the partitions of a result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::json;
use snowchute_config as config;
use snowchute_core::Deadline;
use uuid::Uuid;

use super::client::{Client, OnThrottle, RequestContext, Response};
use super::results::{StatementResponse, classify_error, decode_page};
use super::syntax::fold_identifier_case;
use super::transport::{ContextField, Transport, format_query_tag};
use crate::error::{Result, WarehouseError};
use crate::query_result::ResultPage;

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(3_600);
/// A request times out this long after its deadline, so that the caller stops first and reports the deadline.
const DEADLINE_GRACE: Duration = Duration::from_secs(2);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// The SQL API's error code for a session whose `AUTOCOMMIT` is false.
const AUTOCOMMIT_ERROR_CODE: &str = "391913";

pub struct SqlApi {
    client: Arc<Client>,
    config: config::Snowflake,
    /// The latest deadline of any function invocation, or `None` in the CLI.
    deadline: Mutex<Option<Instant>>,
}

impl SqlApi {
    pub fn new(client: Arc<Client>, config: config::Snowflake) -> Self {
        Self { client, config, deadline: Mutex::default() }
    }

    pub fn extend_deadline(&self, deadline: &Deadline) {
        let mut latest = self.deadline.lock();
        *latest = deadline.get_remaining_time().map(|remaining| Instant::now() + remaining).max(*latest);
    }

    /// Runs `statements` as one request whose session has the fields in `context`, and waits until it completes.
    async fn submit_statements(
        &self,
        context: &[ContextField],
        statements: &[String],
        tag: &str,
    ) -> Result<StatementResponse> {
        let timeout = self.get_request_timeout()?;
        let body = self.build_body(context, statements, tag, timeout);
        // Snowflake skips a retry whose request id already succeeded. If it does run again, a ledger assertion fails.
        let request_id = Uuid::new_v4().to_string();
        let build_request = |RequestContext { http_client, base_url, is_retry }: RequestContext| {
            let query = [("requestId", Some(request_id.as_str())), ("retry", is_retry.then_some("true"))];
            http_client.post(format!("{base_url}/api/v2/statements")).query(&query).json(&body)
        };
        let mut response = self.client.send_request(OnThrottle::Retry, build_request).await?;
        let (started_at, mut handle) = (Instant::now(), None);
        loop {
            match response.status.as_u16() {
                _ if response.has_error_code(AUTOCOMMIT_ERROR_CODE) => return Err(self.build_autocommit_error()),
                200 => return response.parse_json(),
                422 => return Err(classify_error(&response.parse_json::<StatementResponse>()?.message)),
                202 if handle.is_none() => handle = Some(response.parse_json::<StatementResponse>()?.statement_handle),
                // While polling, status 429 can mean that the statement is still running.
                202 | 429 if handle.is_some() && started_at.elapsed() < timeout => {}
                _ => return Err(response.to_error()),
            }
            tokio::time::sleep((started_at.elapsed() / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
            response = self.fetch_result(handle.as_deref().unwrap_or_default(), None).await?;
        }
    }

    /// A request cannot set `AUTOCOMMIT`, but every user can set their own default, so the error suggests that.
    pub fn build_autocommit_error(&self) -> WarehouseError {
        let user = self.config.user.as_deref().unwrap_or("<user>");
        let message =
            format!("Snowflake's SQL API needs AUTOCOMMIT to be true. Run: ALTER USER {user} SET AUTOCOMMIT = TRUE");
        WarehouseError::Unavailable(message.into())
    }

    /// Returns the timeout for a new request. Fails if the latest deadline has passed.
    fn get_request_timeout(&self) -> Result<Duration> {
        let Some(deadline) = *self.deadline.lock() else { return Ok(STATEMENT_TIMEOUT) };
        let remaining = deadline.checked_duration_since(Instant::now());
        let timeout = remaining.map(|remaining| (remaining + DEADLINE_GRACE).min(STATEMENT_TIMEOUT));
        timeout.ok_or_else(|| WarehouseError::Unavailable("the deadline passed before the request was sent".into()))
    }

    fn build_body(
        &self,
        context: &[ContextField],
        statements: &[String],
        tag: &str,
        timeout: Duration,
    ) -> serde_json::Value {
        let mut body = json!({
            "statement": statements.join(";\n"),
            "timeout": timeout.as_secs(),
            "parameters": {
                "MULTI_STATEMENT_COUNT": statements.len().to_string(),
                "timezone": "UTC",
                "query_tag": format_query_tag(tag),
            },
        });
        for field in context {
            let (key, name) = match field {
                ContextField::Database => ("database", Some(&self.config.database)),
                ContextField::Schema => ("schema", Some(&self.config.schema)),
                ContextField::Warehouse => ("warehouse", Some(&self.config.warehouse)),
                ContextField::Role => ("role", self.config.role.as_ref()),
            };
            if let Some(name) = name.filter(|name| !name.is_unset()) {
                body[key] = fold_identifier_case(name.as_str()).into();
            }
        }
        body
    }

    async fn fetch_page(&self, first_response: Arc<StatementResponse>, partition: usize) -> Result<ResultPage> {
        let response = self.fetch_result(&first_response.statement_handle, Some(partition)).await?;
        if response.status != StatusCode::OK {
            return Err(response.to_error());
        }
        Ok(decode_page(&first_response.result_set_meta_data.row_type, response.parse_json::<StatementResponse>()?.data))
    }

    async fn fetch_result(&self, handle: &str, partition: Option<usize>) -> Result<Response> {
        let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
            http_client.get(format!("{base_url}/api/v2/statements/{handle}")).query(&[("partition", partition)])
        };
        self.client.send_request(OnThrottle::Retry, build_request).await
    }
}

#[async_trait]
impl Transport for SqlApi {
    async fn run_statements(&self, context: &[ContextField], statements: &[String], tag: &str) -> Result<()> {
        self.submit_statements(context, statements, tag).await.map(drop)
    }

    fn stream_query<'a>(
        &'a self,
        context: &'a [ContextField],
        sql: &'a str,
        tag: &'a str,
    ) -> BoxStream<'a, Result<ResultPage>> {
        let start_query = async move {
            let mut first_response = self.submit_statements(context, &[sql.to_owned()], tag).await?;
            let first_rows = std::mem::take(&mut first_response.data);
            let first_page = decode_page(&first_response.result_set_meta_data.row_type, first_rows);
            let partitions = 1..first_response.result_set_meta_data.partition_info.len();
            let first_response = Arc::new(first_response);
            let remaining_pages =
                stream::iter(partitions).then(move |partition| self.fetch_page(first_response.clone(), partition));
            Ok(stream::iter([Ok(first_page)]).chain(remaining_pages))
        };
        start_query.try_flatten_stream().boxed()
    }
}
