//! Detects secrets that are written in a URL, such as the API key in the argument of `snowchute load URL`.
//!
//! They are not in the secret store, so they would otherwise appear in logs and in the work bucket when a server echoes
//! them.

use snowchute_config::Fetch;
use snowchute_core::Secret;
use url::Url;

use crate::redaction::RedactedSecret;

/// The values of these parameters are redacted from messages and from data.
const SECRET_PARAM_SUFFIXES: [&str; 6] =
    ["apikey", "accesskey", "accesstoken", "authtoken", "clientsecret", "password"];
/// The values of these parameters may be data, so they are redacted only from messages.
const POSSIBLE_SECRET_PARAM_SUFFIXES: [&str; 6] = ["key", "token", "secret", "sig", "signature", "appid"];

/// Returns the literal values in the query of `fetch` whose parameter names suggest a secret.
pub fn detect_inline_secrets(fetch: &Fetch) -> Vec<RedactedSecret> {
    let url_params = Url::parse(&fetch.url).map(|url| url.query_pairs().into_owned().collect::<Vec<_>>());
    let table_params = fetch.query.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    let params = url_params.unwrap_or_default().into_iter().chain(table_params);
    params.filter(|(_, value)| !value.contains('{')).filter_map(|(name, value)| classify_param(&name, value)).collect()
}

fn classify_param(name: &str, value: String) -> Option<RedactedSecret> {
    let name = name.to_ascii_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "");
    let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
    let is_secret = has_suffix(&SECRET_PARAM_SUFFIXES);
    let secret = RedactedSecret::new(&format!("query-{name}"), Secret::new(value));
    (is_secret || has_suffix(&POSSIBLE_SECRET_PARAM_SUFFIXES))
        .then_some(RedactedSecret { is_for_messages_only: !is_secret, ..secret })
}
