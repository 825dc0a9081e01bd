//! Inspects a response body incrementally: extracts its metadata, and detects errors sent with a success status.

use chrono::{DateTime, Utc};
use snowchute_config::{Paging, PagingType};
use snowchute_model::Format;
use snowchute_model::row_data::mark_row_data;
use snowchute_model::sniff::{Syntax, contains_control_char, contains_html_tag, detect_syntax};

use crate::error::{FetchError, FetchResult};
use crate::http::body::{MAX_HEAD_BYTES, format_excerpt};
use crate::redaction::Redactor;
use crate::response::body_metadata::{BodyMetadata, MetadataCollector};
use crate::response::csv_counter::{CsvCount, CsvCounter};
use crate::response::envelope::{Envelope, is_error_line};
use crate::response::inspection_options::{FieldSelection, InspectionOptions};
use crate::response::json_scanner::{JsonScanner, JsonValue, join_path};

const SNIFFED_BYTES: usize = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, PartialEq)]
enum BodyKind {
    Blank,
    Json,
    Html,
    /// XML, an archive, a workbook or another format that only the converter can validate.
    Opaque,
    Text,
}

/// Inspects a body chunk by chunk, and retains only its first bytes.
pub struct BodyInspector<'a> {
    options: InspectionOptions<'a>,
    is_served_as_html: bool,
    is_served_as_csv: bool,
    last_byte: Option<u8>,
    head: Vec<u8>,
    kind: Option<BodyKind>,
    hasher: blake3::Hasher,
    scanner: JsonScanner,
    collector: MetadataCollector<'a>,
    /// `None` unless the body can be a page of paginated CSV.
    csv_counter: Option<CsvCounter<'a>>,
}

impl<'a> BodyInspector<'a> {
    /// Timestamps after `cursor_limit` are ignored when the cursor is computed.
    pub fn new(options: InspectionOptions<'a>, content_type: &str, cursor_limit: DateTime<Utc>) -> Self {
        let collector = MetadataCollector::new(options, cursor_limit);
        let is_counted =
            options.paging.is_some_and(|paging| paging.get_param().is_some() || paging.next_header.is_some());
        let csv_reader =
            options.reader.filter(|reader| is_counted && matches!(reader.format, None | Some(Format::Csv)));
        Self {
            options,
            is_served_as_html: content_type.starts_with("text/html"),
            is_served_as_csv: content_type.contains("csv"),
            last_byte: None,
            head: Vec::new(),
            kind: None,
            hasher: blake3::Hasher::new(),
            scanner: JsonScanner::new(join_path([options.records]), collector.list_selected_paths()),
            collector,
            csv_counter: csv_reader.map(CsvCounter::new),
        }
    }

    pub fn inspect_chunk(&mut self, chunk: &[u8]) {
        self.hasher.update(chunk);
        self.last_byte = chunk.last().copied().or(self.last_byte);
        if self.head.len() < MAX_HEAD_BYTES {
            self.head.extend_from_slice(chunk);
        }
        match self.kind {
            Some(BodyKind::Json) => self.scanner.scan_chunk(chunk, &mut self.collector),
            Some(BodyKind::Text) => self.csv_counter.iter_mut().for_each(|counter| counter.scan_chunk(chunk)),
            None if self.head.len() >= SNIFFED_BYTES => drop(self.detect_kind()),
            _ => {}
        }
    }

    /// Returns the metadata of the complete body, or an error if the body is truncated or is not data.
    pub fn into_metadata(mut self, redactor: &Redactor) -> FetchResult<BodyMetadata> {
        let kind = self.kind.unwrap_or_else(|| self.detect_kind());
        if kind == BodyKind::Json && !self.scanner.is_complete() {
            return Err(FetchError::new_transient("the JSON ends before it is complete"));
        }
        if self.scanner.document_count > 1 {
            self.collector.metadata.envelope = Envelope::default();
        }
        let csv_count = self.csv_counter.take().filter(|_| kind == BodyKind::Text).map(CsvCounter::into_count);
        let quote_head = || match kind {
            BodyKind::Opaque => String::new(),
            _ if self.options.has_protected_fields => String::new(),
            _ if self.may_have_rows(kind) => mark_row_data(&format_excerpt(&self.head, redactor)),
            _ => format_excerpt(&self.head, redactor),
        };
        if let Some(path) = self.collector.throttled_path {
            let reason = format!("the response matches `fetch.retry_when` at `{path}`");
            return Err(FetchError::Throttled { reason, delay: None });
        }
        let paging_error = self.options.paging.and_then(|paging| find_paging_error(paging, kind, csv_count.as_ref()));
        if let Some(reason) = self.find_error(kind).or(paging_error) {
            return Err(FetchError::new_failure(format!("{reason}{}", quote_head())));
        }
        let missing_path =
            self.options.records.filter(|_| kind != BodyKind::Opaque && !self.scanner.records.are_present);
        let missing_records = missing_path.map(|path| format!("the response has no `{path}`{}", quote_head()));
        let has_message = self.options.expect.is_none() && self.collector.metadata.envelope.has_message();
        if let Some(reason) = missing_records.clone().filter(|_| has_message || kind == BodyKind::Text) {
            return Err(FetchError::new_failure(reason));
        }
        // A result link may be signed, so it must not be logged.
        let is_quoted = self.options.job.is_some() && self.collector.metadata.field_values.is_empty();
        let excerpt = if is_quoted { quote_head() } else { String::new() };
        let is_binary = kind == BodyKind::Opaque && !self.head.trim_ascii_start().starts_with(b"<");
        let is_unterminated = kind == BodyKind::Text && !matches!(self.last_byte, Some(b'\n' | b'\r'));
        let (record_count, fingerprint) = match kind {
            BodyKind::Json => {
                (Some(self.scanner.records.count), self.scanner.records.hasher.finalize().to_hex()[..32].into())
            }
            BodyKind::Blank => (Some(0), String::new()),
            _ => (csv_count.map(|count| count.record_count), self.hasher.finalize().to_hex()[..32].into()),
        };
        Ok(BodyMetadata {
            record_count,
            fingerprint,
            missing_records,
            excerpt,
            is_text: kind == BodyKind::Text,
            is_binary,
            is_unterminated,
            ..self.collector.metadata
        })
    }

    /// Classifies the body from `head`. If it is JSON or text, also scans `head`.
    fn detect_kind(&mut self) -> BodyKind {
        let start = self.head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.head).trim_ascii_start();
        let text = String::from_utf8_lossy(&start[..start.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
        let is_html = contains_html_tag(&text) || (self.is_served_as_html && !text.starts_with("<?xml"));
        let format = self.options.reader.and_then(|reader| reader.format);
        let kind = match detect_syntax(&text) {
            Syntax::Blank if self.head.len() < SNIFFED_BYTES => BodyKind::Blank,
            _ if text.contains('\0') => BodyKind::Opaque,
            Syntax::Xml | Syntax::Markup if is_html && format != Some(Format::Xml) => BodyKind::Html,
            Syntax::Xml | Syntax::Markup => BodyKind::Opaque,
            Syntax::Blank => BodyKind::Json,
            Syntax::Json | Syntax::PossibleJson if format != Some(Format::Csv) || text.starts_with('{') => {
                BodyKind::Json
            }
            _ if contains_control_char(&text) => BodyKind::Opaque,
            _ => BodyKind::Text,
        };
        if kind == BodyKind::Json {
            self.scanner.scan_chunk(&self.head, &mut self.collector);
        }
        if let Some(counter) = self.csv_counter.as_mut().filter(|_| kind == BodyKind::Text) {
            counter.scan_chunk(self.head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.head));
        }
        *self.kind.insert(kind)
    }

    fn find_error(&self, kind: BodyKind) -> Option<String> {
        let InspectionOptions { records, paging, expect, job, field, .. } = self.options;
        let needs_json = !matches!(field, FieldSelection::None)
            || expect.is_some_and(|expect| !expect.is_empty())
            || job.is_some()
            || paging.is_some_and(|paging| paging.kind != PagingType::LinkHeader && paging.iter_paths().count() > 0);
        match kind {
            BodyKind::Html => Some("the response is an HTML page, not data".to_owned()),
            BodyKind::Opaque | BodyKind::Text if needs_json => Some("the response is not JSON".to_owned()),
            BodyKind::Opaque => None,
            BodyKind::Text if records.is_none() && expect.is_none() && self.is_one_error_line() => Some(
                "the response is one line of text, which looks like an error; if it is data, set `fetch.expect = {}`"
                    .to_owned(),
            ),
            BodyKind::Blank if records.is_none() => self.find_reported_error(),
            BodyKind::Blank | BodyKind::Text => None,
            BodyKind::Json => self.find_reported_error().or_else(|| {
                let has_field = match field {
                    FieldSelection::All { .. } => self.collector.has_values_field,
                    _ => self.collector.metadata.has_cursor_field,
                };
                let lacks_field = self.scanner.records.count > 0 && !has_field;
                match field {
                    FieldSelection::Max(path) | FieldSelection::All { field: Some(path), .. } if lacks_field => {
                        Some(format!("no record has a value at `{path}`"))
                    }
                    FieldSelection::All { field: None, .. } if lacks_field => {
                        Some("set `field` to the path of the value in each record".to_owned())
                    }
                    _ => None,
                }
            }),
        }
    }

    /// Returns whether the body may contain row data, which logs must not quote.
    fn may_have_rows(&self, kind: BodyKind) -> bool {
        let text = self.head.trim_ascii();
        let is_one_object =
            self.options.records.is_none() && self.scanner.document_count == 1 && text.starts_with(b"{");
        match kind {
            BodyKind::Json => {
                (self.scanner.records.count > 0 && !is_one_object)
                    || self.collector.metadata.envelope.has_nonempty_array()
            }
            BodyKind::Text => text.contains(&b'\n'),
            _ => false,
        }
    }

    fn is_one_error_line(&self) -> bool {
        let text = String::from_utf8_lossy(&self.head);
        self.head.len() < MAX_HEAD_BYTES
            && !text.trim().contains(['\n', '\r'])
            && is_error_line(&text, self.is_served_as_csv)
    }

    fn find_reported_error(&self) -> Option<String> {
        let metadata = &self.collector.metadata;
        let Some(expect) = self.options.expect else {
            let reason = "by the rules that apply without `fetch.expect`, the response reports an error";
            return metadata.envelope.reports_error(self.options.records.is_some()).then(|| reason.to_owned());
        };
        let is_satisfied = |path: &str, expected: &str| match expected.parse::<bool>() {
            Ok(expected) => metadata.get_value(path).is_some_and(JsonValue::is_truthy) == expected,
            Err(_) => metadata.get_value(path).and_then(JsonValue::as_text) == Some(expected),
        };
        let (path, expected) = expect.iter().find(|(path, expected)| !is_satisfied(path, expected.as_str()))?;
        Some(format!("`{path}` is not `{}`, as `expect` requires", expected.as_str()))
    }
}

/// Returns an error message if `paging` needs the number of records in a body, and that number is unknown.
fn find_paging_error(paging: &Paging, kind: BodyKind, csv_count: Option<&CsvCount>) -> Option<String> {
    let needs_exact_count =
        paging.kind == PagingType::Offset || paging.total_count.is_some() || paging.total_count_header.is_some();
    let reason = match (kind, csv_count) {
        (BodyKind::Opaque | BodyKind::Text, None) if paging.get_start().is_some() => "the response is not JSON or CSV",
        (_, Some(CsvCount { is_uncertain: true, .. })) if needs_exact_count => {
            "its records cannot be counted, because its lines have different numbers of fields; set `skip_rows`, \
             `skip_footer`, `delimiter` or `ragged_rows`"
        }
        _ => return None,
    };
    Some(reason.to_owned())
}
