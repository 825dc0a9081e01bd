//! Reads and decompresses a response body, and enforces the limits on its size and duration.
//!
//! The HTTP client's decompression is not used because it removes `Content-Length`, which shows whether truncation
//! would be detected.

use std::io::Write;
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use reqwest::Response;
use snowchute_config::Fetch;
use snowchute_core::Error;
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::{FetchError, FetchResult};
use crate::http::headers::get_header;
use crate::redaction::Redactor;

/// The minimum number of bytes that must arrive in each period of `fetch.timeout`.
const MIN_WINDOW_BYTES: usize = 4 << 10;
/// How much of the start of a body is retained for inspection and for error messages.
pub const MAX_HEAD_BYTES: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_EXCERPT_CHARS: usize = 300;

pub struct BodyStream {
    response: Response,
    decoder: Option<MultiGzDecoder<Vec<u8>>>,
    undecoded: Bytes,
    has_content: bool,
    /// Whether `Content-Length`, chunked encoding or a gzip checksum marks the end of the body. Otherwise only the
    /// closing of the connection does.
    pub is_delimited: bool,
}

impl BodyStream {
    pub fn new(response: Response) -> Self {
        let headers = response.headers();
        let is_gzip = get_header(headers, "content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        let is_chunked =
            get_header(headers, "transfer-encoding").is_some_and(|name| name.to_lowercase().contains("chunked"));
        let is_delimited = is_gzip || is_chunked || headers.contains_key("content-length");
        let decoder = is_gzip.then(|| MultiGzDecoder::new(Vec::new()));
        Self { response, decoder, undecoded: Bytes::new(), has_content: false, is_delimited }
    }

    /// Returns the next decompressed chunk, which may be empty, or `None` at the end of the body.
    pub async fn read_chunk(&mut self) -> FetchResult<Option<Bytes>> {
        let to_fetch_error = |error| {
            FetchError::Transient(Error::from_source("the download was truncated, or is not valid gzip", error))
        };
        if self.undecoded.is_empty() {
            let chunk = self.response.chunk().await;
            let Some(chunk) =
                chunk.map_err(|error| FetchError::from_transport_error("the download was truncated", error))?
            else {
                let decoder = self.decoder.take().filter(|_| self.has_content);
                return decoder.map(|decoder| decoder.finish().map(Bytes::from).map_err(to_fetch_error)).transpose();
            };
            self.has_content |= !chunk.is_empty();
            self.undecoded = chunk;
        }
        let Some(decoder) = self.decoder.as_mut().filter(|_| !self.undecoded.is_empty()) else {
            return Ok(Some(std::mem::take(&mut self.undecoded)));
        };
        // Deflate expands its input by a factor of at most about 1,000, so limiting the input bounds the chunk size.
        let input_length = self.undecoded.len().min(4 << 10);
        decoder.write_all(&self.undecoded[..input_length]).map_err(to_fetch_error)?;
        self.undecoded.advance(input_length);
        Ok(Some(std::mem::take(decoder.get_mut()).into()))
    }
}

/// Enforces `max_response_mib`, `max_response_time` and the minimum rate on one body.
pub struct BodyLimits<'a> {
    fetch: &'a Fetch,
    start: Instant,
    byte_count: u64,
    window_start: Instant,
    window_byte_count: usize,
}

impl<'a> BodyLimits<'a> {
    pub fn new(fetch: &'a Fetch) -> Self {
        let start = Instant::now();
        Self { fetch, start, byte_count: 0, window_start: start, window_byte_count: 0 }
    }

    pub async fn read_chunk(&mut self, body: &mut BodyStream) -> FetchResult<Option<Bytes>> {
        let Fetch { max_response_mib, max_response_time, timeout: window, .. } = self.fetch;
        let remaining = max_response_time.0.to_std().unwrap_or_default().saturating_sub(self.start.elapsed());
        let chunk = timeout(remaining, body.read_chunk()).await.ok().filter(|_| remaining > Duration::ZERO);
        let chunk = chunk.ok_or_else(|| {
            FetchError::new_failure(format!(
                "the response took longer than `fetch.max_response_time`, which is {max_response_time}"
            ))
        })?;
        let Some(chunk) = chunk? else { return Ok(None) };
        self.byte_count += chunk.len() as u64;
        if self.byte_count > max_response_mib.saturating_mul(1 << 20) {
            let reason = format!("the response is larger than `fetch.max_response_mib`, which is {max_response_mib}");
            return Err(FetchError::new_failure(reason));
        }
        self.window_byte_count += chunk.len();
        if self.window_byte_count >= MIN_WINDOW_BYTES {
            (self.window_start, self.window_byte_count) = (Instant::now(), 0);
        } else if self.window_start.elapsed() > window.0.to_std().unwrap_or_default() {
            return Err(FetchError::new_failure(format!(
                "the server sent less than 4 KiB in `fetch.timeout`, which is {window}"
            )));
        }
        Ok(Some(chunk))
    }
}

/// Reads about `MAX_HEAD_BYTES` of the body. Returns fewer bytes after a read error or `HEAD_TIMEOUT`.
pub async fn read_body_head(response: Response) -> Vec<u8> {
    let (mut body, mut head) = (BodyStream::new(response), Vec::new());
    let deadline = Instant::now() + HEAD_TIMEOUT;
    while head.len() < MAX_HEAD_BYTES
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, body.read_chunk()).await
    {
        head.extend_from_slice(&chunk);
    }
    head
}

/// Formats `head` as a one-line message suffix that starts with a colon. Secrets are redacted before the text is
/// truncated, so that no part of one remains.
pub fn format_excerpt(head: &[u8], redactor: &Redactor) -> String {
    let text = redactor.redact_text(&String::from_utf8_lossy(head));
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line: String = words.flat_map(|word| " ".chars().chain(word.chars())).take(MAX_EXCERPT_CHARS).collect();
    if line.is_empty() { line } else { format!(":{line}") }
}
