//! Decodes the encodings that event payloads use.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Returns `None` if the decoded bytes are not UTF-8.
pub fn decode_percent_key(key: &str) -> Option<String> {
    percent_decode_str(key).decode_utf8().ok().map(Into::into)
}

/// Parses `bytes`, which may start with a byte order mark.
pub fn parse_json(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

pub fn parse_base64_json(text: &str) -> Option<Value> {
    parse_json(&BASE64_STANDARD.decode(text).ok()?).ok()
}
