//! Determines which hosts a fetch may contact, and which origin receives its credentials.

use snowchute_config::{Fetch, ForEachValues};
use url::Url;

use crate::error::{FetchError, FetchResult};
use crate::http::share_links;
use crate::http::url_encoding::get_authority;

pub struct HostAllowlist {
    /// The URLs in the config. The first is `fetch.url`.
    configured_urls: Vec<Url>,
    /// Each pattern is `host` or `*.domain`, with an optional port.
    host_patterns: Vec<String>,
}

impl HostAllowlist {
    pub fn new(fetch: &Fetch) -> Self {
        let listing_urls = fetch.for_each.values().filter_map(ForEachValues::as_listing).map(|listing| &listing.url);
        let job_urls = fetch.job.iter().flat_map(|job| [&job.status_url].into_iter().chain(&job.result_url));
        let urls = [&fetch.url].into_iter().chain(listing_urls).chain(job_urls).filter_map(|url| Url::parse(url).ok());
        let configured_urls: Vec<Url> =
            urls.map(|url| share_links::resolve_download_url(url, !fetch.auth.is_empty())).collect();
        let download_hosts = configured_urls.iter().filter_map(Url::host_str).flat_map(share_links::get_download_hosts);
        let host_patterns = download_hosts
            .map(ToString::to_string)
            .chain(fetch.allow_hosts.iter().map(|host| host.to_lowercase()))
            .collect();
        Self { configured_urls, host_patterns }
    }

    /// Returns whether `url` has the origin of `fetch.url`, for which the headers and credentials were configured.
    pub fn is_configured_origin(&self, url: &Url) -> bool {
        self.configured_urls.first().is_some_and(|configured_url| is_same_origin(configured_url, url))
    }

    /// Resolves a redirect or next link against `base_url`. Fails if the host is not allowed, or if the link downgrades
    /// from HTTPS to HTTP.
    pub fn resolve_link(&self, base_url: &Url, link: &str, link_kind: &str) -> FetchResult<Url> {
        let target_url = base_url.join(link).ok().filter(|target_url| matches!(target_url.scheme(), "http" | "https"));
        let mut target_url = target_url
            .ok_or_else(|| FetchError::new_failure(format!("the {link_kind} is not an HTTP or HTTPS URL")))?;
        // A server behind a TLS-terminating proxy often generates links to itself with http://.
        if base_url.scheme() == "https"
            && target_url.scheme() == "http"
            && target_url.host() == base_url.host()
            && target_url.port() == base_url.port()
        {
            let _ = target_url.set_scheme("https");
        }
        let _ = (target_url.set_username(""), target_url.set_password(None));
        self.check_host_allowed(&target_url, link_kind)?;
        match base_url.scheme() == "https" && target_url.scheme() == "http" {
            true => Err(FetchError::new_failure(format!(
                "the {link_kind} to {} is not encrypted, so it is not allowed",
                get_authority(&target_url)
            ))),
            false => Ok(target_url),
        }
    }

    /// Fails unless `url` has a configured origin or matches a host pattern. `link_kind` names it in the error.
    pub fn check_host_allowed(&self, url: &Url, link_kind: &str) -> FetchResult<()> {
        let host = url.host_str().unwrap_or_default();
        let names = [host.to_owned(), format!("{host}:{}", url.port_or_known_default().unwrap_or_default())];
        let matches = |pattern: &String| match pattern.strip_prefix('*') {
            Some(domain) => names.iter().any(|name| name.ends_with(domain)),
            None => names.contains(pattern),
        };
        if self.configured_urls.iter().any(|configured_url| is_same_origin(configured_url, url))
            || self.host_patterns.iter().any(matches)
        {
            return Ok(());
        }
        let hint = match host {
            "accounts.google.com" => "share the file with anyone who has the link",
            _ => "to trust the host, add it to `fetch.allow_hosts`, or pass `--allow-host` for a command's URL",
        };
        Err(FetchError::new_failure(format!("the {link_kind} to {} is not allowed; {hint}", get_authority(url))))
    }
}

/// Compares origins. An upgrade from HTTP to HTTPS counts as the same origin.
fn is_same_origin(configured_url: &Url, url: &Url) -> bool {
    get_authority(configured_url) == get_authority(url)
        && (configured_url.scheme() == url.scheme() || url.scheme() == "https")
}
