//! The `ETag` or `Last-Modified` value with which an unchanged response is not downloaded again.

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use snowchute_core::retry::{get_server_time, parse_http_date};

use crate::http::headers::get_header;
use crate::http::request::Request;
use crate::redaction::Redactor;

/// The header of a conditional request, which identifies the version that was fetched last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Validator {
    /// The hash of the request to which the validator applies.
    #[serde(rename = "request")]
    pub request_hash: String,
    pub header: String,
    pub value: String,
}

impl Validator {
    pub fn from_headers(
        request: &Request,
        headers: &HeaderMap,
        redactor: &Redactor,
        now: DateTime<Utc>,
    ) -> Option<Self> {
        // A file that changes again within the same second keeps its `Last-Modified`, so that date is not usable yet.
        let is_in_past = |date: &&str| {
            parse_http_date(date).is_some_and(|date| (get_server_time(headers, now) - date).num_seconds() > 0)
        };
        let etag_condition = get_header(headers, "etag").map(|tag| ("if-none-match", tag));
        let date_condition =
            get_header(headers, "last-modified").filter(is_in_past).map(|date| ("if-modified-since", date));
        let (header, value) = etag_condition.or(date_condition)?;
        Some(Self {
            request_hash: request.compute_hash(),
            header: header.to_owned(),
            value: redactor.redact_text(value),
        })
    }
}
