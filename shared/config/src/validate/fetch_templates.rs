//! Validates the URLs and placeholders of the `fetch` table, including those of `for_each` and `job`.

use chrono::DateTime;
use snowchute_model::placeholder::{find_placeholders, is_identifier};
use url::{Host, Url};

use crate::error::ValidationError;
use crate::fetch::template::{self, CURSOR, JOB_ID, SLOT, Variable};
use crate::fetch::{Fetch, ForEachValues, Job};

/// Checks that every placeholder is defined, and that every name in `for_each` is used.
pub fn check_placeholders(fetch: &Fetch) -> Result<(), ValidationError> {
    let mut defined_names = vec![SLOT, CURSOR];
    let secrets = fetch.auth.placeholders.keys().map(|name| ("auth.placeholders", name));
    for (table, name) in fetch.for_each.keys().map(|name| ("for_each", name)).chain(secrets) {
        let path = format!("{table}.{name}");
        ValidationError::fail_if(!is_identifier(name), &path, "must be a letter followed by letters, digits and `_`")?;
        let is_defined = defined_names.contains(&name.as_str()) || (name == JOB_ID && fetch.job.is_some());
        ValidationError::fail_if(is_defined, &path, "this name is reserved or already defined")?;
        defined_names.push(name);
    }
    defined_names.retain(|name| *name != CURSOR || fetch.incremental.is_some());
    let end_names: Vec<String> = fetch.for_each.keys().filter_map(|name| fetch.find_window_end_name(name)).collect();
    defined_names.extend(end_names.iter().map(String::as_str));
    let job_names = [defined_names.as_slice(), &[JOB_ID]].concat();
    for (path, text) in fetch.list_templates() {
        check_template(text, &path, if path.starts_with("job.") { &job_names } else { &defined_names })?;
    }
    check_for_each(fetch, &defined_names)
}

fn check_for_each(fetch: &Fetch, defined_names: &[&str]) -> Result<(), ValidationError> {
    for (name, values) in &fetch.for_each {
        let path = format!("for_each.{name}");
        require_placeholder(fetch, fetch.find_window_end_name(name).as_ref().unwrap_or(name), &path)?;
        match values {
            ForEachValues::List(list) => ValidationError::fail_if(list.is_empty(), &path, "the list is empty")?,
            ForEachValues::Range(range) => {
                let slot = Variable::from_slot(DateTime::UNIX_EPOCH, None, None);
                range.list_windows(&slot).map_err(|message| ValidationError { path, message })?;
            }
            ForEachValues::Request(listing) => check_url(&listing.url, "url", false)
                .and_then(|()| check_template(&listing.url, "url", defined_names))
                .and_then(|()| listing.paging.iter().try_for_each(|paging| paging.validate_options(false)))
                .map_err(|error| error.prefix_path(&path))?,
        }
    }
    let ordered_names = fetch.order_for_each_names();
    if let Some(name) = fetch.for_each.keys().find(|name| !ordered_names.contains(name)) {
        let message = "the listings depend on each other's values in a cycle";
        return ValidationError::fail_if(true, &format!("for_each.{name}.url"), message);
    }
    let cursor_listing_count = fetch.for_each.values().filter(|values| values.uses_placeholder(CURSOR)).count();
    ValidationError::fail_if(cursor_listing_count > 1, "for_each", "only one listing can contain `{cursor}`")
}

/// Error paths are relative to the `job` table.
pub fn check_job(job: &Job) -> Result<(), ValidationError> {
    check_url(&job.status_url, "status_url", false)?;
    job.result_url.iter().try_for_each(|url| check_url(url, "result_url", false))?;
    let message = "set `result_url`, or else `result_link` to the path of that URL in the status response";
    ValidationError::fail_if(job.result_url.is_some() == job.result_link.is_some(), "result_url", message)?;
    let templates = job.list_templates();
    let has_id = |prefix| {
        templates.iter().any(|(key, text)| key.starts_with(prefix) && template::contains_placeholder(text, JOB_ID))
    };
    ValidationError::fail_if(!has_id("status"), "status_url", "the status request has no `{job_id}`")?;
    ValidationError::fail_if(job.result_url.is_some() && !has_id("result"), "result_url", "has no `{job_id}`")?;
    let is_ambiguous = job.failure.iter().flat_map(|list| &list.0).any(|status| job.success.contains_text(&status.0));
    ValidationError::fail_if(is_ambiguous, "failure", "repeats a status of `success`")?;
    let is_interval_zero = job.poll_interval.is_some_and(|interval| interval.0.is_zero());
    ValidationError::fail_if(is_interval_zero, "poll_interval", "must be at least 1s")?;
    ValidationError::fail_if(job.timeout.0.is_zero(), "timeout", "must be at least 1s")
}

pub fn require_placeholder(fetch: &Fetch, name: &str, path: &str) -> Result<(), ValidationError> {
    ValidationError::fail_if(!fetch.uses_placeholder(name), path, format!("the request has no `{{{name}}}`"))
}

pub fn check_url(text: &str, path: &str, has_credentials: bool) -> Result<(), ValidationError> {
    let authority = text.split('/').nth(2).and_then(|rest| rest.split('?').next()).unwrap_or_default();
    ValidationError::fail_if(authority.contains('{'), path, "the host cannot contain a placeholder")?;
    let Some(url) = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return ValidationError::fail_if(true, path, "must be a URL that starts with https:// or http://");
    };
    let has_userinfo = !url.username().is_empty() || url.password().is_some();
    ValidationError::fail_if(has_userinfo, path, "a user and password must be set in `auth.basic`")?;
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    ValidationError::fail_if(has_credentials && url.scheme() == "http" && !is_local, path, "credentials need https://")
}

fn check_template(text: &str, path: &str, allowed_names: &[&str]) -> Result<(), ValidationError> {
    // In a body, an unknown `{name}` can be GraphQL syntax.
    for placeholder in find_placeholders(text).filter(|_| !["body", "job.status_body"].contains(&path)) {
        ValidationError::check_placeholder(placeholder.name, allowed_names, path)?;
    }
    let samples: Vec<_> = allowed_names.iter().map(|name| Variable::new(name, "2024-03-21")).collect();
    let rendered = template::render_template(text, &samples, |_, value| Ok(value));
    rendered.map(drop).map_err(|message| ValidationError { path: path.to_owned(), message })
}
