//! Snowpipe's REST API.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat, Utc};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;
use snowchute_core::Clock;
use snowchute_model::row_data::mark_row_data;
use uuid::Uuid;

use super::client::{Client, OnThrottle, RequestContext};
use crate::error::{Result, WarehouseError};
use crate::pipe_api::{IngestStatus, PipeApi, RECENT_HISTORY_WINDOW};

const MAX_FILES_PER_REQUEST: usize = 5_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HistoryResponse {
    #[serde(default)]
    files: Vec<HistoryFile>,
    /// Snowflake documents a string, but also returns a boolean.
    complete_result: serde_json::Value,
    range_end_time: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HistoryFile {
    path: String,
    status: String,
    first_error: Option<String>,
    system_error: Option<String>,
}

impl HistoryFile {
    fn into_path_and_status(self) -> (String, IngestStatus) {
        let status = match self.status.as_str() {
            "LOADED" => IngestStatus::Loaded,
            "LOAD_FAILED" | "PARTIALLY_LOADED" => {
                let row_error = self.first_error.as_deref().map(mark_row_data);
                IngestStatus::Failed(row_error.or(self.system_error).unwrap_or(self.status))
            }
            _ => IngestStatus::InProgress,
        };
        (self.path, status)
    }
}

pub struct Snowpipe {
    client: Arc<Client>,
    clock: Clock,
}

impl Snowpipe {
    pub fn new(client: Arc<Client>, clock: Clock) -> Self {
        Self { client, clock }
    }
}

#[async_trait]
impl PipeApi for Snowpipe {
    async fn submit_files(&self, pipe: &str, paths: &[String]) -> Result<()> {
        for paths in paths.chunks(MAX_FILES_PER_REQUEST) {
            let files: Vec<_> = paths.iter().map(|path| json!({ "path": path })).collect();
            let (body, query) = (json!({ "files": files }), [("requestId", Uuid::new_v4().to_string())]);
            let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
                http_client.post(format!("{base_url}/v1/data/pipes/{pipe}/insertFiles")).query(&query).json(&body)
            };
            let response = self.client.send_request(OnThrottle::Retry, build_request).await?;
            if !response.status.is_success() {
                return Err(response.to_error());
            }
        }
        Ok(())
    }

    async fn fetch_history(&self, pipe: &str, since: DateTime<Utc>) -> Result<Vec<(String, IngestStatus)>> {
        let is_recent = self.clock.get_time() - since <= RECENT_HISTORY_WINDOW;
        let endpoint = if is_recent { "insertReport" } else { "loadHistoryScan" };
        let (mut start_time, mut history) = (since.to_rfc3339_opts(SecondsFormat::Millis, true), Vec::new());
        loop {
            let query = [
                ("requestId", Some(Uuid::new_v4().to_string())),
                ("startTimeInclusive", (!is_recent).then(|| start_time.clone())),
            ];
            let build_request = |RequestContext { http_client, base_url, .. }: RequestContext| {
                http_client.get(format!("{base_url}/v1/data/pipes/{pipe}/{endpoint}")).query(&query)
            };
            let response = self.client.send_request(OnThrottle::Return, build_request).await?;
            if response.status == StatusCode::TOO_MANY_REQUESTS {
                return Err(WarehouseError::LockTimeout(format!("Snowflake throttled {endpoint} for {pipe}").into()));
            }
            let page: HistoryResponse = response.parse_json()?;
            history.extend(page.files.into_iter().map(HistoryFile::into_path_and_status));
            match page.range_end_time {
                _ if is_recent || page.complete_result == true || page.complete_result == "true" => return Ok(history),
                Some(end_time) if end_time != start_time => start_time = end_time,
                _ => {
                    let message = format!("Snowflake returned an incomplete history for {pipe}");
                    return Err(WarehouseError::Unavailable(message.into()));
                }
            }
        }
    }
}
