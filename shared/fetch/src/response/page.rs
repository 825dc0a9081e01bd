//! Requests one page and streams it to the work bucket. The object is created only if the body is complete and is data.

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use snowchute_core::retry::get_server_time;
use snowchute_core::storage::{Bucket, Upload};
use url::Url;

use crate::error::{FetchError, FetchResult};
use crate::http::body::{BodyLimits, BodyStream};
use crate::http::client::Client;
use crate::http::headers::get_header;
use crate::http::request::Request;
use crate::http::retry::{classify_error_response, get_requested_delay, parse_delay_headers};
use crate::http::url_encoding::format_host_and_path;
use crate::http::validator::Validator;
use crate::response::body_inspector::BodyInspector;
use crate::response::body_metadata::BodyMetadata;
use crate::response::charset::CharsetDetector;
use crate::response::inspection_options::InspectionOptions;

/// Specifies how a response is inspected and stored.
#[derive(Clone, Copy, Default)]
pub struct ResponseOptions<'a> {
    pub inspection: InspectionOptions<'a>,
    /// The bucket and key to write the body to. With `None`, the body is only inspected.
    pub destination: Option<(&'a Bucket, &'a str)>,
    /// Whether a JSON body with no records is stored.
    pub stores_empty: bool,
    pub empty_statuses: &'a [u16],
    /// Whether a 204 is an error unless it is in `empty_statuses`. Salesforce reports a failed export that way.
    pub requires_content: bool,
    pub previous_validator: Option<&'a Validator>,
    /// The first page's [`Page::cursor_limit`], for a later page.
    pub cursor_limit: Option<DateTime<Utc>>,
}

pub enum PageResult {
    NoContent,
    NotModified,
    Page(Box<Page>),
}

pub struct Page {
    /// The final URL, after redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub metadata: BodyMetadata,
    pub validator: Option<Validator>,
    /// `None` if the body was not stored.
    pub download: Option<Download>,
    /// The time of the first page's request, by the local clock or the server's, whichever is earlier. A record that
    /// changed later may be missing from the pages, so the cursor must not pass this time.
    pub cursor_limit: DateTime<Utc>,
}

/// Describes a response body that is stored in a bucket.
pub struct Download {
    /// The URL's host and path, with a file extension if the headers indicate one. The query is omitted because it may
    /// contain secrets.
    pub name: String,
    pub size: u64,
    /// The BLAKE3 hash of the stored bytes.
    pub content_hash: String,
    pub charset: Option<String>,
}

/// Requests a page, and retries transient errors up to `fetch.retries` times.
pub async fn fetch_page(
    client: &Client<'_>,
    request: &Request,
    options: ResponseOptions<'_>,
) -> FetchResult<PageResult> {
    let mut retry_state = client.create_retry_state();
    loop {
        match try_fetch_page(client, request, options).await {
            Ok(page_result) => return Ok(page_result),
            Err(error) => retry_state.wait_before_retry(error).await?,
        }
    }
}

async fn try_fetch_page(
    client: &Client<'_>,
    request: &Request,
    options: ResponseOptions<'_>,
) -> FetchResult<PageResult> {
    let validator = options.previous_validator.filter(|validator| validator.request_hash == request.compute_hash());
    let mut conditional_request = request.clone();
    conditional_request.headers.extend(validator.map(|validator| (validator.header.clone(), validator.value.clone())));
    let requested_at = client.clock.get_time();
    let (url, response) = client.send_request(&conditional_request).await?;
    let now = client.clock.get_time();
    match response.status() {
        StatusCode::NOT_MODIFIED if validator.is_some() => Ok(PageResult::NotModified),
        StatusCode::NO_CONTENT if !options.requires_content => Ok(PageResult::NoContent),
        status
            if options.empty_statuses.contains(&status.as_u16()) && get_requested_delay(&response, now).is_none() =>
        {
            Ok(PageResult::NoContent)
        }
        // 206 (partial content) is deliberately an error. So is 202 (not ready), except when a job is submitted or polled.
        status if matches!(status.as_u16(), 200 | 201 | 203) || (status == 202 && options.inspection.job.is_some()) => {
            let server_time = get_server_time(response.headers(), now);
            let cursor_limit = options.cursor_limit.unwrap_or(requested_at.min(server_time));
            Ok(PageResult::Page(Box::new(receive_body(client, request, url, response, options, cursor_limit).await?)))
        }
        _ => Err(classify_error_response("the server", response, &client.get_redactor(), now).await),
    }
}

async fn receive_body(
    client: &Client<'_>,
    request: &Request,
    url: Url,
    response: Response,
    options: ResponseOptions<'_>,
    cursor_limit: DateTime<Utc>,
) -> FetchResult<Page> {
    let (redactor, status, headers) = (client.get_redactor(), response.status(), response.headers().clone());
    let content_type = get_header(&headers, "content-type").unwrap_or_default().to_lowercase();
    let (mut body, mut limits) = (BodyStream::new(response), BodyLimits::new(client.fetch));
    let inspection = InspectionOptions { retry_when: client.fetch.retry_when.as_ref(), ..options.inspection };
    let mut inspector = BodyInspector::new(inspection, &content_type, cursor_limit);
    let mut charset_detector = CharsetDetector::new(&content_type);
    let mut upload = options.destination.map(|(bucket, key)| Upload::new(bucket, key));
    let (mut stream_redactor, mut hasher) = (redactor.to_data_redactor().into_stream(), blake3::Hasher::new());
    while let Some(chunk) = limits.read_chunk(&mut body).await? {
        inspector.inspect_chunk(&chunk);
        charset_detector.inspect_chunk(&chunk);
        if let Some(upload) = &mut upload {
            let chunk = stream_redactor.redact_chunk(&chunk);
            hasher.update(&chunk);
            upload.write_bytes(&chunk).await?;
        }
    }
    let metadata = inspector.into_metadata(&redactor).map_err(|error| match error {
        FetchError::Throttled { reason, .. } => {
            FetchError::Throttled { reason, delay: parse_delay_headers(status, &headers, client.clock.get_time()) }
        }
        error => error,
    })?;
    if metadata.is_unterminated && !body.is_delimited && !client.fetch.allow_unterminated {
        let reason = "the response has no stated length and ends inside a line, so it may be truncated; if the server \
                      omits the last line end, set `fetch.allow_unterminated = true`, or `--allow-unterminated` for a \
                      command's URL";
        return Err(FetchError::new_transient(reason));
    }
    // Only the converter can determine whether the one line of a text is a header or a record.
    let stores_empty = metadata.is_text || (options.stores_empty && metadata.missing_records.is_none());
    let mut download = None;
    if let Some(mut upload) = upload.filter(|_| stores_empty || metadata.record_count != Some(0)) {
        let remainder = stream_redactor.flush_remainder();
        hasher.update(&remainder);
        upload.write_bytes(&remainder).await?;
        upload.finish_upload().await?;
        download = Some(Download {
            name: redactor.redact_text(&build_file_name(&request.url, &headers)),
            size: hasher.count(),
            content_hash: hasher.finalize().to_hex().to_string(),
            charset: charset_detector.detect_encoding(metadata.is_binary),
        });
    }
    let validator = Validator::from_headers(request, &headers, &redactor, client.clock.get_time());
    Ok(Page { url, status, headers, metadata, validator, download, cursor_limit })
}

fn build_file_name(url: &Url, headers: &HeaderMap) -> String {
    const EXTENSIONS: [(&str, &str); 7] = [
        ("ndjson", ".jsonl"),
        ("jsonl", ".jsonl"),
        ("json", ".json"),
        ("csv", ".csv"),
        ("tab-separated", ".tsv"),
        ("spreadsheetml", ".xlsx"),
        ("/xml", ".xml"),
    ];
    let host_and_path = format_host_and_path(url);
    let attachment_name = get_header(headers, "content-disposition").and_then(|disposition| {
        let name = disposition.split(';').find_map(|param| param.trim().strip_prefix("filename="))?;
        Some(name.trim_matches('"')).filter(|name| name.contains('.'))
    });
    let content_type = get_header(headers, "content-type").unwrap_or_default();
    let extension = EXTENSIONS.iter().find(|(kind, _)| content_type.contains(kind)).map(|(_, extension)| *extension);
    match attachment_name {
        Some(name) if !host_and_path.ends_with(name) => format!("{host_and_path}/{name}"),
        _ if url.path().rsplit('/').next().is_some_and(|file| file.contains('.')) => host_and_path,
        _ => host_and_path + extension.unwrap_or_default(),
    }
}
