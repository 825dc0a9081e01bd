//! Encodes and edits the parts of a URL.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Position, Url, form_urlencoded};

/// `*` is not escaped, so that secret placeholders remain intact.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'*');
const RESERVED_IN_FORMATS: &AsciiSet = &RESERVED.remove(b'/').remove(b':');

pub fn encode_component(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// Encodes a formatted time, without escaping the `/` and `:` that its format contains.
pub fn encode_formatted_time(value: &str) -> String {
    utf8_percent_encode(value, RESERVED_IN_FORMATS).to_string()
}

/// Sets the query parameter `name` to `value`, replacing all of its existing values.
pub fn set_query_param(url: &mut Url, name: &str, value: &str) {
    retain_query_params(url, |pair| form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| key != name));
    let other_params = url.query().map(|query| format!("{query}&")).unwrap_or_default();
    url.set_query(Some(&format!("{other_params}{}={}", encode_component(name), encode_component(value))));
}

/// Removes the `name=value` pairs for which `predicate` is false. The other pairs are not re-encoded, because a
/// signature may cover them.
pub fn retain_query_params(url: &mut Url, predicate: impl Fn(&str) -> bool) {
    let pairs = url.query().unwrap_or_default().split('&').filter(|pair| predicate(pair));
    let query = pairs.collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
}

/// Returns the host of `url`, with the port if it is not the scheme's default.
pub fn get_authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

/// Formats `url` for messages, without its scheme and query.
pub fn format_host_and_path(url: &Url) -> String {
    format!("{}{}", get_authority(url), url.path().trim_end_matches('/'))
}

/// Returns whether two URLs differ at most in the order of their query parameters, and in those that `is_ignored` names.
pub fn is_equivalent_url(left: &Url, right: &Url, is_ignored: impl Fn(&str) -> bool) -> bool {
    let [left_params, right_params] =
        [left, right].map(|url| url.query_pairs().filter(|(name, _)| !is_ignored(name)).collect::<BTreeSet<_>>());
    left[..Position::AfterPath] == right[..Position::AfterPath] && left_params == right_params
}
