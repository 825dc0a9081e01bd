//! The `[connections.NAME]` tables, which hold the keys of `fetch` that several pipelines share.
//!
//! A connection's keys are copied into the `fetch` table of each of its pipelines, so the pipeline has the same feed id
//! as one that states them itself.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};
use url::Url;

use crate::document::{as_table_mut, find_entry, find_table, find_table_mut, merge_tables};
use crate::error::ValidationError;
use crate::fetch::{Fetch, ForEachValues};

const AUTH_SCHEMES: [&str; 3] = ["bearer", "basic", "oauth2"];

/// The keys that apply to a connection as a whole.
#[derive(Clone, Debug, Deserialize)]
pub struct Connection {
    base_url: Option<String>,
    url: Option<String>,
    /// The limit on the requests of all of its pipelines together.
    pub requests_per_minute: Option<u32>,
}

/// An API or server that several pipelines fetch from. It accepts every key of `fetch`, as a default for its pipelines.
/// They share its token, its `requests_per_minute` and any delay that the server requests.
#[derive(JsonSchema)]
#[serde(rename = "Connection")]
#[expect(dead_code, reason = "it only describes a connection in the JSON Schema")]
pub struct ConnectionSchema {
    /// The URL to which `fetch.path` is appended. It also precedes any other URL in `fetch` that starts with `/`.
    base_url: Option<String>,
    #[serde(flatten)]
    fetch: Fetch,
}

/// Copies the keys of each connection in `document` into the `fetch` tables that name it.
pub fn copy_connection_keys(document: &mut DeTable) -> Result<(), toml::de::Error> {
    let mut connections = find_table(document, "connections").cloned().unwrap_or_default();
    for (name, connection) in connections.iter_mut() {
        let Some(defaults) = as_table_mut(connection) else { continue };
        defaults.remove("base_url");
        defaults.remove("requests_per_minute");
        // This checks the keys that no pipeline inherits. A nested table can leave a required key to the pipelines.
        Fetch::deserialize(Deserializer::from(Spanned::new(name.span(), defaults.clone())))
            .map(drop)
            .or_else(|error| if error.message().starts_with("missing field") { Ok(()) } else { Err(error) })?;
    }
    let pipelines = find_table_mut(document, "pipelines").into_iter().flat_map(|pipelines| pipelines.iter_mut());
    for fetch in pipelines.filter_map(|(_, pipeline)| find_table_mut(as_table_mut(pipeline)?, "fetch")) {
        let name = find_entry(fetch, "connection").and_then(|(_, name)| name.as_str());
        if let Some(mut merged) = name.and_then(|name| find_table(&connections, name)).cloned() {
            remove_replaced_keys(&mut merged, fetch);
            merge_tables(&mut merged, std::mem::take(fetch));
            *fetch = merged;
        }
    }
    Ok(())
}

/// Removes the tables from `defaults` for which `fetch` selects an alternative, because their keys do not apply to it.
fn remove_replaced_keys<'i>(defaults: &mut DeTable<'i>, fetch: &DeTable<'i>) {
    let has_key = |table: &str, key: &str| find_table(fetch, table).is_some_and(|table| table.contains_key(key));
    if has_key("paging", "type") {
        defaults.remove("paging");
    }
    if let Some((for_each, overrides)) = find_table_mut(defaults, "for_each").zip(find_table(fetch, "for_each")) {
        overrides.keys().for_each(|name| drop(for_each.remove(name)));
    }
    if let Some(scheme) = AUTH_SCHEMES.into_iter().find(|scheme| has_key("auth", scheme))
        && let Some(auth) = find_table_mut(defaults, "auth")
    {
        AUTH_SCHEMES.into_iter().filter(|other| *other != scheme).for_each(|other| drop(auth.remove(other)));
    }
}

impl Connection {
    pub(crate) fn validate_options(&self) -> Result<(), ValidationError> {
        ValidationError::fail_if(self.requests_per_minute == Some(0), "requests_per_minute", "must be at least 1")?;
        let Some(base_url) = &self.base_url else { return Ok(()) };
        let message = "must be a URL with a host, such as https://api.example.com/v3";
        ValidationError::fail_if(parse_origin(base_url).is_none(), "base_url", message)?;
        let message = "cannot have a query or a fragment; set the parameters in `query`";
        ValidationError::fail_if(base_url.contains(['?', '#']), "base_url", message)?;
        ValidationError::fail_if(self.url.is_some(), "url", "set `base_url` or `url`, not both")
    }

    /// Makes the URLs of `fetch` absolute. Error paths are relative to the `fetch` table.
    pub(crate) fn resolve_urls(&self, fetch: &mut Fetch) -> Result<(), ValidationError> {
        if let Some(path) = &fetch.path {
            ValidationError::fail_if(self.base_url.is_none(), "path", "requires `base_url` in the connection")?;
            ValidationError::fail_if(!fetch.url.is_empty(), "path", "set `path` or `url`, not both")?;
            let is_url = path.split(['?', '{']).next().is_some_and(|start| start.contains("://"));
            ValidationError::fail_if(is_url, "path", "must be a path below `base_url`, such as `/contacts`")?;
        }
        if let Some(base_url) = &self.base_url {
            if fetch.url.is_empty() {
                fetch.url = join_url(base_url, fetch.path.as_deref().unwrap_or_default());
            }
            let job_urls = fetch.job.iter_mut().flat_map(|job| [Some(&mut job.status_url), job.result_url.as_mut()]);
            let listing_urls = fetch.for_each.values_mut().map(|values| match values {
                ForEachValues::Request(listing) => Some(&mut listing.url),
                ForEachValues::List(_) | ForEachValues::Range(_) => None,
            });
            let urls = job_urls.chain(listing_urls).flatten().chain([&mut fetch.url]);
            urls.filter(|url| url.starts_with('/')).for_each(|url| *url = join_url(base_url, url));
        }
        ValidationError::fail_if(
            self.requests_per_minute.is_some() && fetch.url.starts_with("sftp://"),
            "connection",
            "its `requests_per_minute` applies only to HTTP, and the URL is an sftp:// URL",
        )?;
        let connection_url = self.base_url.as_ref().or(self.url.as_ref());
        ValidationError::fail_if(
            connection_url.is_some_and(|url| parse_origin(url) != parse_origin(&fetch.url)),
            "url",
            "must have the scheme, host and port of the connection, because it receives the connection's credentials",
        )
    }
}

/// Appends `path` to `base_url` as text, so that its placeholders and wildcards remain intact.
fn join_url(base_url: &str, path: &str) -> String {
    match path.is_empty() || path.starts_with('?') {
        true => format!("{base_url}{path}"),
        false => format!("{}/{}", base_url.trim_end_matches('/'), path.trim_start_matches('/')),
    }
}

/// Returns the scheme, host and port. `Url::origin` supports only the schemes of the web.
fn parse_origin(url: &str) -> Option<(String, String, Option<u16>)> {
    let url = Url::parse(url).ok()?;
    Some((url.scheme().to_owned(), url.host_str()?.to_owned(), url.port_or_known_default()))
}
