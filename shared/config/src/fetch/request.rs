//! The request of a fetch, its limits, and the feed id that is derived from it.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Auth;
use super::for_each::ForEachValues;
use super::job::Job;
use super::pagination::{Paging, PagingType};
use super::request_value::{Body, ScalarList, ScalarString};
use crate::hash::hash_parts;
use crate::scalars::ConfigDuration;

/// An HTTP request. The URL, query, headers and body can contain the placeholders `{slot}` and `{cursor}`, and the
/// names in `for_each`. A time placeholder accepts an offset and a format, as in `{slot-1d:%Y-%m-%d}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fetch {
    /// The URL to request. GitHub file pages, and Google Drive, Google Sheets and Dropbox share links, are converted to
    /// download URLs. With `sftp://`, the path is a glob like `files`, and each matching file is a source.
    pub url: String,
    /// The name of a table in `connections`, whose keys are the defaults of this table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// In place of `url`, a path to append to the `base_url` of the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The HTTP method. Defaults to `GET`, or to `POST` if `body` is set.
    pub method: Option<Method>,
    /// Query parameters to add to the URL.
    pub query: BTreeMap<String, ScalarString>,
    /// Request headers. Put headers that contain secrets in `auth.headers`.
    pub headers: BTreeMap<String, ScalarString>,
    /// The request body: a string, or a table. A table is sent as JSON, or form-encoded if the `Content-Type` header
    /// specifies that.
    pub body: Option<Body>,
    /// Distinguishes pipelines that send the same request but receive different data, such as for two accounts.
    pub label: Option<String>,
    /// How to authenticate.
    pub auth: Auth,
    /// Additional hosts that redirects and next-page links may point to, such as `cdn.example.com` or `*.example.com`.
    pub allow_hosts: Vec<String>,

    /// Sends one request for each combination of these values. Each name is a placeholder, and also becomes a column.
    pub for_each: BTreeMap<String, ForEachValues>,
    /// Makes the request submit an export job, whose result is downloaded when it is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// The pagination of the API.
    pub paging: Option<Paging>,
    /// Fetches only new records, by substituting the last cursor value for `{cursor}`.
    pub incremental: Option<Incremental>,
    /// Whether to skip a response that is unchanged according to its `ETag`, `Last-Modified` or content. Defaults to
    /// `true`, or to `false` with `for_each`.
    pub skip_unchanged: Option<bool>,
    /// How far back to backfill missed slots, if the request contains `{slot}`.
    pub catch_up: ConfigDuration,
    /// With SFTP, how long a file must be unmodified before it counts as complete. Defaults to `10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_age: Option<ConfigDuration>,

    /// The expected value at each dotted path of a successful response. `false` also matches an absent or empty value,
    /// and `true` matches any other value. Setting this disables the built-in detection of errors in a 200 response,
    /// such as `success: false`.
    pub expect: Option<BTreeMap<String, ScalarString>>,
    /// Values that mark a 200 response as throttled, keyed by dotted path. If any of them is present, the request is
    /// retried as after a 429.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_when: Option<BTreeMap<String, ScalarList>>,
    /// HTTP status codes to treat as an empty result, such as `[404]`.
    pub empty_statuses: Vec<u16>,
    /// The maximum number of `for_each` values that may fail while the others are loaded. Failed values are retried
    /// later.
    pub max_failed: usize,
    /// Accepts a text response that has neither a declared length nor a trailing newline, and so may be truncated.
    pub allow_unterminated: bool,

    /// The maximum number of concurrent requests.
    pub concurrency: usize,
    /// The rate limit, in evenly spaced requests per minute. By default there is no limit. A connection's limit
    /// applies to all of its pipelines together.
    pub requests_per_minute: Option<u32>,
    /// The maximum number of retries after a connection error or the HTTP status 408, 429 or 5xx other than 501.
    pub retries: u32,
    /// The longest `Retry-After` delay to wait for. A longer delay pauses the run, and a later invocation resumes it.
    pub max_wait: ConfigDuration,
    /// The timeout for the response to start, and for each further 4 KiB of its body.
    pub timeout: ConfigDuration,
    /// The maximum number of pages per request.
    pub max_pages: usize,
    /// The maximum number of consecutive pages without records.
    pub max_empty_pages: usize,
    /// The maximum size of a response, in MiB after decompression.
    pub max_response_mib: u64,
    /// The timeout for receiving the complete body of one response.
    pub max_response_time: ConfigDuration,
}

impl Default for Fetch {
    fn default() -> Self {
        Self {
            url: String::new(),
            connection: None,
            path: None,
            method: None,
            query: BTreeMap::new(),
            headers: BTreeMap::new(),
            body: None,
            label: None,
            auth: Auth::default(),
            allow_hosts: Vec::new(),
            for_each: BTreeMap::new(),
            job: None,
            paging: None,
            incremental: None,
            skip_unchanged: None,
            catch_up: ConfigDuration(TimeDelta::days(30)),
            min_age: None,
            expect: None,
            retry_when: None,
            empty_statuses: Vec::new(),
            max_failed: 0,
            allow_unterminated: false,
            concurrency: 8,
            requests_per_minute: None,
            retries: 4,
            max_wait: ConfigDuration(TimeDelta::minutes(5)),
            timeout: ConfigDuration(TimeDelta::minutes(2)),
            max_pages: 10_000,
            max_empty_pages: 1_000,
            max_response_mib: 4_096,
            max_response_time: ConfigDuration(TimeDelta::hours(1)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Post,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Incremental {
    /// The dotted path, within a record, of an increasing timestamp or number. `{cursor}` is the greatest value stored
    /// so far.
    pub field: String,
    /// The initial value of `{cursor}`.
    pub start: ScalarString,
    /// A duration to subtract from the cursor, such as `10m`, so that late-arriving records are fetched.
    pub look_back: Option<ConfigDuration>,
}

impl Fetch {
    /// Returns the feed id, which identifies the request and names the prefix of its manifests. It does not depend on
    /// the pipeline's name. Stored loads are identified by it, so the algorithm must never change.
    pub fn compute_feed_id(&self) -> String {
        let method = if self.get_method() == Method::Post { "POST" } else { "GET" };
        let body = self.body.as_ref().map(Body::to_canonical_json).unwrap_or_default();
        let mut parts = vec![method, &self.url, &body, self.label.as_deref().unwrap_or_default()];
        parts.extend(self.query.iter().flat_map(|(name, value)| [name.as_str(), value.as_str()]));
        let url = url::Url::parse(&self.url).ok();
        let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default();
        let host = host.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        format!("{host}-{}", &hash_parts(&parts)[..16])
    }

    pub fn get_method(&self) -> Method {
        self.method.unwrap_or(if self.body.is_some() { Method::Post } else { Method::Get })
    }

    pub fn skips_unchanged(&self) -> bool {
        let is_one_page = self.paging.as_ref().is_none_or(|paging| paging.kind == PagingType::None);
        let is_direct_get = self.get_method() == Method::Get && self.job.is_none();
        self.skip_unchanged.unwrap_or(self.for_each.is_empty()) && is_one_page && is_direct_get
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derives_feed_id_from_request_only() {
        let compute_feed_id = |options: &str| {
            toml::from_str::<Fetch>(&format!("url = 'https://api.example.com/a'\n{options}")).unwrap().compute_feed_id()
        };
        assert_eq!(compute_feed_id(""), "api.example.com-dac993301d34ccb7");
        assert_eq!(
            compute_feed_id("method = 'GET'\nheaders.a = 'b'\nretries = 1\nauth.bearer.secret = 'T'"),
            compute_feed_id("")
        );
        assert_eq!(compute_feed_id("body = { a = 1, b = 2 }"), compute_feed_id("body = { b = 2, a = 1 }"));
        for options in ["query.a = 1", "method = 'POST'", "body = 'a'", "label = 'a'"] {
            assert_ne!(compute_feed_id(options), compute_feed_id(""), "{options}");
        }
    }
}
