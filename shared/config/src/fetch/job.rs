//! The options of an asynchronous export.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request_value::{Body, ScalarList};
use crate::scalars::ConfigDuration;

/// An asynchronous export. The request in `fetch` submits a job, whose status is polled until its result can be
/// downloaded. `paging`, `expect` and `records` apply to the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The dotted path to the job's id in the response to the submission. Its value replaces `{job_id}`.
    pub id: String,
    /// The URL that returns the job's status.
    pub status_url: String,
    /// The body of the status request, which makes it a POST, as GraphQL requires.
    pub status_body: Option<Body>,
    /// The dotted path to the status in the response from `status_url`.
    pub status: String,
    /// The statuses of a job whose result is ready.
    pub success: ScalarList,
    /// The statuses of a job that has failed. With any other status, polling continues.
    pub failure: Option<ScalarList>,
    /// The URL of the result. Set this or `result_link`.
    pub result_url: Option<String>,
    /// The dotted path to the URL of the result, or to several URLs, in the response from `status_url`.
    pub result_link: Option<String>,
    /// The delay between polls. By default it grows with the job's age, from 0.5 to 30 seconds.
    pub poll_interval: Option<ConfigDuration>,
    /// The time after its submission at which an unfinished job expires.
    #[serde(default = "get_default_timeout")]
    pub timeout: ConfigDuration,
}

fn get_default_timeout() -> ConfigDuration {
    ConfigDuration(TimeDelta::days(1))
}

impl Job {
    /// Returns the config key and value of every string that can contain placeholders.
    pub(crate) fn list_templates(&self) -> Vec<(&'static str, &str)> {
        let mut templates = vec![("status_url", self.status_url.as_str())];
        templates.extend(self.status_body.iter().flat_map(Body::list_strings).map(|text| ("status_body", text)));
        templates.extend(self.result_url.as_deref().map(|url| ("result_url", url)));
        templates
    }
}
