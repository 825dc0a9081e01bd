//! Validates the `fetch` table. No message includes a URL or a header value, because it may contain a pasted secret.

use snowchute_model::column_names::normalize_name;
use url::Url;

use super::fetch_templates::{check_job, check_placeholders, check_url, require_placeholder};
use crate::error::ValidationError;
use crate::fetch::template::{self, CURSOR, FormattedTime};
use crate::fetch::{Fetch, Incremental, Method};
use crate::pipeline::Pipeline;
use crate::policies::Delivery;
use crate::write_mode::WriteMode;

/// Validates `fetch`, which is the request of `pipeline`. Error paths are relative to the `fetch` table.
pub fn validate_fetch(fetch: &Fetch, pipeline: &Pipeline) -> Result<(), ValidationError> {
    check_url(&fetch.url, "url", !fetch.auth.is_empty())?;
    check_request(fetch)?;
    check_auth(fetch)?;
    check_placeholders(fetch)?;
    fetch.job.iter().try_for_each(|job| check_job(job).map_err(|error| error.prefix_path("job")))?;
    check_skip_unchanged(fetch, pipeline)?;
    fetch.incremental.iter().try_for_each(|incremental| check_incremental(incremental, fetch, pipeline))?;
    check_limits(fetch)
}

/// Checks that pipelines with the same feed id fetch identically, because they share its manifests.
pub fn check_shared_feed(pipeline: &Pipeline, other: &Pipeline) -> Result<(), ValidationError> {
    let (Some(left), Some(right)) = (pipeline.source.as_fetch(), other.source.as_fetch()) else { return Ok(()) };
    let reads_records = left.request.paging.is_some() || left.request.incremental.is_some();
    let [left_options, right_options] = [pipeline, other].map(|pipeline| {
        let lists_complete_slot = requires_complete_slot(&left.request, pipeline);
        let records = pipeline.reader.records.as_ref().filter(|_| reads_records);
        let schedule = (pipeline.schedule.as_ref().map(ToString::to_string), pipeline.timezone);
        (pipeline.get_fetch(), schedule, lists_complete_slot, records)
    });
    ValidationError::fail_if(
        left.feed_id == right.feed_id && left_options != right_options,
        "fetch",
        format!("`{}` sends the same request with different options; give one of them a `fetch.label`", other.name),
    )
}

/// Returns whether a load must contain the responses for all `for_each` values, because it deletes the other rows.
fn requires_complete_slot(fetch: &Fetch, pipeline: &Pipeline) -> bool {
    pipeline.write_mode.deletes_absent_rows() && !fetch.for_each.is_empty()
}

fn check_request(fetch: &Fetch) -> Result<(), ValidationError> {
    let is_get = fetch.get_method() == Method::Get;
    ValidationError::fail_if(is_get && fetch.body.is_some(), "body", "a GET request cannot have a body")?;
    for (name, value) in &fetch.headers {
        let path = format!("headers.{name}");
        let is_valid = name.parse::<http::HeaderName>().is_ok() && value.0.parse::<http::HeaderValue>().is_ok();
        ValidationError::fail_if(!is_valid, &path, "is not a valid HTTP header")?;
        let is_credential = ["authorization", "x-api-key"].contains(&name.to_ascii_lowercase().as_str());
        let references_secret =
            fetch.auth.placeholders.keys().any(|name| template::contains_placeholder(value.as_str(), name));
        let message = "a credential must be a secret reference in `auth`";
        ValidationError::fail_if(is_credential && !references_secret, &path, message)?;
    }
    for host in &fetch.allow_hosts {
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_host = !name.contains(['/', '*', '@', '?', '#']) && Url::parse(&format!("http://{name}")).is_ok();
        ValidationError::fail_if(!is_host, "allow_hosts", "expected hosts like `cdn.example.com` or `*.example.com`")?;
    }
    let has_table_body = fetch.body.as_ref().is_some_and(|body| body.0.is_object());
    fetch.paging.iter().try_for_each(|paging| paging.validate_options(has_table_body))
}

fn check_auth(fetch: &Fetch) -> Result<(), ValidationError> {
    let auth = &fetch.auth;
    let auth_methods = [auth.bearer.is_some(), auth.basic.is_some(), auth.oauth2.is_some()];
    let message = "set only one of `bearer`, `basic` and `oauth2`";
    ValidationError::fail_if(auth_methods.iter().filter(|is_set| **is_set).count() > 1, "auth", message)?;
    let has_invalid_name = auth.headers.keys().any(|name| name.parse::<http::HeaderName>().is_err());
    ValidationError::fail_if(has_invalid_name, "auth.headers", "each key must be a valid header name")?;
    auth.placeholders.keys().try_for_each(|name| require_placeholder(fetch, name, "auth.placeholders"))?;
    let Some(oauth2) = &auth.oauth2 else { return Ok(()) };
    check_url(&oauth2.token_url, "auth.oauth2.token_url", true)?;
    let has_no_grant = oauth2.client_secret.is_none() && oauth2.refresh_token.is_none();
    ValidationError::fail_if(has_no_grant, "auth.oauth2", "set `client_secret`, `refresh_token` or both")
}

fn check_skip_unchanged(fetch: &Fetch, pipeline: &Pipeline) -> Result<(), ValidationError> {
    if fetch.skip_unchanged != Some(true) {
        return Ok(());
    }
    ValidationError::fail_if(
        !fetch.skips_unchanged(),
        "skip_unchanged",
        "requires a GET request without `paging` or `job`",
    )?;
    ValidationError::fail_if(
        requires_complete_slot(fetch, pipeline),
        "skip_unchanged",
        "in `replace` or with `snapshot`, the rows of unchanged responses would be dropped",
    )
}

fn check_incremental(incremental: &Incremental, fetch: &Fetch, pipeline: &Pipeline) -> Result<(), ValidationError> {
    require_placeholder(fetch, CURSOR, "incremental")?;
    match &pipeline.write_mode {
        WriteMode::Append { .. } => check_incremental_append(incremental, pipeline)?,
        WriteMode::Replace { ranking, .. } => ValidationError::fail_if(
            ranking.key.is_empty(),
            "incremental",
            "`replace` would keep only the new records; use the mode `merge`",
        )?,
        WriteMode::Merge { deletion, .. } | WriteMode::Scd2 { deletion, .. } => ValidationError::fail_if(
            deletion.is_snapshot,
            "incremental",
            "`snapshot` would delete every record that has not changed",
        )?,
    }
    ValidationError::fail_if(
        incremental.look_back.is_some() && FormattedTime::parse_text(incremental.start.as_str()).is_none(),
        "incremental.look_back",
        "`start` must be a date or timestamp",
    )
}

/// Checks that a record that is fetched twice is not appended twice.
fn check_incremental_append(incremental: &Incremental, pipeline: &Pipeline) -> Result<(), ValidationError> {
    if !pipeline.has_table() {
        return Ok(());
    }
    ValidationError::fail_if(
        pipeline.delivery == Delivery::Snowpipe,
        "incremental",
        "Snowpipe cannot skip a record that is fetched again; remove `delivery`, or also use the mode `merge` with a \
         `key`",
    )?;
    let column = pipeline.get_cursor_column(incremental);
    ValidationError::fail_if(
        !pipeline.select.is_empty() && pipeline.select.iter().all(|name| normalize_name(name) != column),
        "incremental.field",
        format!(
            "`append` requires the column `{column}` to recognise a record that is fetched again; add it to `select`, \
             or use the mode `merge` with a `key`"
        ),
    )?;
    ValidationError::fail_if(
        incremental.look_back.is_some(),
        "incremental.look_back",
        "`append` would load the overlap twice; use the mode `merge`",
    )
}

fn check_limits(fetch: &Fetch) -> Result<(), ValidationError> {
    ValidationError::fail_if(!(1..=256).contains(&fetch.concurrency), "concurrency", "must be from 1 to 256")?;
    ValidationError::fail_if(fetch.requests_per_minute == Some(0), "requests_per_minute", "must be at least 1")?;
    ValidationError::fail_if(fetch.max_failed > 0 && fetch.for_each.is_empty(), "max_failed", "requires `for_each`")?;
    ValidationError::fail_if(fetch.timeout.0.is_zero(), "timeout", "must be at least 1s")?;
    for (path, is_zero) in [
        ("max_pages", fetch.max_pages == 0),
        ("max_response_mib", fetch.max_response_mib == 0),
        ("max_response_time", fetch.max_response_time.0.is_zero()),
    ] {
        ValidationError::fail_if(is_zero, path, "must be greater than 0")?;
    }
    let is_invalid = |status: &u16| !(200..600).contains(status) || [200, 429].contains(status);
    let message = "expected HTTP status codes such as 404, other than 200 and 429";
    ValidationError::fail_if(fetch.empty_statuses.iter().any(is_invalid), "empty_statuses", message)
}
