//! Reads response headers.

use reqwest::header::{HeaderMap, LINK};

/// Returns the first value of the header `name`, unless it has bytes other than visible ASCII.
pub fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Returns whether the header value `text` represents no value. Salesforce sends `null` after the last page.
pub fn is_null_header(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("null")
}

/// Returns the `Link` target with `rel="next"`. A target may contain commas, so the header is split at angle brackets.
pub fn parse_next_link(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all(LINK).iter().filter_map(|value| std::str::from_utf8(value.as_bytes()).ok());
    let mut links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let is_next = |param: &str| {
        param.split_once('=').is_some_and(|(name, relations)| {
            let mut relations = relations.split(['"', '\'', ' ']);
            name.trim().eq_ignore_ascii_case("rel") && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    links.find(|(_, params)| params.split([';', ',']).any(is_next)).map(|(target, _)| target.to_owned())
}
