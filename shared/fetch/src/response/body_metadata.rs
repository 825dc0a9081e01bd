//! The metadata of a response body, and the observer that collects it from the JSON scanner.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use snowchute_config::{ForEachValues, Paging};

use crate::cursor;
use crate::response::envelope::Envelope;
use crate::response::inspection_options::{FieldSelection, InspectionOptions};
use crate::response::json_scanner::{JsonValue, Observer, is_descendant_path, join_path};

#[derive(Default)]
pub struct BodyMetadata {
    /// The number of records, or `None` if the body is neither JSON nor a page of paginated CSV.
    pub record_count: Option<u64>,
    /// A hash that is equal for two pages with the same records.
    pub fingerprint: String,
    /// The maximum value of the cursor field.
    pub max_value: Option<String>,
    /// Whether any record has a scalar or null at the cursor field.
    pub has_cursor_field: bool,
    /// The result of [`FieldSelection::All`], or the result links of a job.
    pub field_values: Vec<String>,
    /// The start of a job's response, as a suffix for error messages.
    pub excerpt: String,
    /// Set if the body has no value at `records`. It is the error message to use if the path is required on this page.
    pub missing_records: Option<String>,
    /// Empty for JSON Lines, where every field belongs to a record.
    pub envelope: Envelope,
    /// Whether the body is text other than JSON and XML.
    pub is_text: bool,
    pub is_binary: bool,
    /// Whether the body is text whose last line has no line terminator.
    pub is_unterminated: bool,
    /// The last value at each configured path.
    pub values_by_path: BTreeMap<String, JsonValue>,
}

impl BodyMetadata {
    pub fn get_value(&self, path: &str) -> Option<&JsonValue> {
        self.values_by_path.get(path)
    }
}

pub struct MetadataCollector<'a> {
    options: InspectionOptions<'a>,
    /// The name and the scanner path of the cursor field.
    cursor_field: Option<(&'a String, String)>,
    cursor_limit: DateTime<Utc>,
    /// The scanner path of the values that are collected.
    values_path: Option<String>,
    /// The paths that `paging`, `expect` and `job` name.
    configured_paths: Vec<&'a String>,
    /// Whether any record has a scalar or null at `values_path`.
    pub has_values_field: bool,
    /// The path in `retry_when` that has matched.
    pub throttled_path: Option<&'a String>,
    pub metadata: BodyMetadata,
}

impl<'a> MetadataCollector<'a> {
    /// Timestamps after `cursor_limit` are ignored when the cursor is computed.
    pub fn new(options: InspectionOptions<'a>, cursor_limit: DateTime<Utc>) -> Self {
        let result_link = options.job.and_then(|job| job.result_link.as_ref());
        let (cursor_field, values_path) = match options.field {
            FieldSelection::None => (None, result_link.map(|path| join_path([Some(path)]))),
            FieldSelection::Max(field) => (Some(field), None),
            FieldSelection::All { field, cursor_field } => (cursor_field, Some(join_path([options.records, field]))),
        };
        let paging_paths = options.paging.into_iter().flat_map(Paging::iter_paths);
        let expected_paths = options.expect.into_iter().flat_map(BTreeMap::keys);
        let job_paths = options.job.into_iter().flat_map(|job| [&job.id, &job.status]).chain(result_link);
        Self {
            options,
            cursor_field: cursor_field.map(|field| (field, join_path([options.records, Some(field)]))),
            cursor_limit,
            values_path,
            configured_paths: paging_paths.chain(expected_paths).chain(job_paths).collect(),
            has_values_field: false,
            throttled_path: None,
            metadata: BodyMetadata::default(),
        }
    }

    /// Returns the scanner paths whose values the collector needs.
    pub fn list_selected_paths(&self) -> Vec<String> {
        let retry_paths = self.options.retry_when.into_iter().flat_map(BTreeMap::keys);
        let paths = self.configured_paths.iter().copied().chain(retry_paths).map(String::as_str);
        let field_paths = self.cursor_field.iter().map(|(_, path)| path).chain(&self.values_path).cloned();
        paths.chain(["error", "errors"]).map(|path| format!(".{path}")).chain(field_paths).collect()
    }

    /// Collects the cursor and the listed values. `path` is a scanner path.
    fn observe_field(&mut self, path: &str, value: &JsonValue) {
        let is_scalar = value.as_text().is_some() || *value == JsonValue::Null;
        let (text, metadata) = (value.as_text().filter(|text| !text.is_empty()), &mut self.metadata);
        if let Some((field, _)) = self.cursor_field.as_ref().filter(|(_, cursor_path)| cursor_path == path) {
            metadata.has_cursor_field |= is_scalar;
            let candidate = text.filter(|text| !cursor::is_after_limit(field, text, self.cursor_limit));
            metadata.max_value = cursor::select_max_cursor(metadata.max_value.take(), candidate.map(str::to_owned));
        }
        if self.values_path.as_deref() == Some(path) && metadata.field_values.len() <= ForEachValues::MAX_COUNT {
            self.has_values_field |= is_scalar;
            metadata.field_values.extend(text.map(str::to_owned));
        }
    }
}

impl Observer for MetadataCollector<'_> {
    fn observe_value(&mut self, path: &str, value: JsonValue, is_in_array: bool) {
        self.observe_field(path, &value);
        let path = path.get(1..).unwrap_or_default();
        if !is_in_array {
            self.metadata.envelope.add_field(path, &value);
        }
        if let Some((path, values)) = self.options.retry_when.and_then(|conditions| conditions.get_key_value(path)) {
            let is_listed = value.as_text().is_some_and(|text| values.contains_text(text));
            if is_listed || (values.contains_text("true") && value.is_truthy()) {
                self.throttled_path = Some(path);
            }
        }
        if let Some(link_path) = self.options.job.and_then(|job| job.result_link.as_ref())
            && value == (JsonValue::Array { is_empty: true })
            && is_descendant_path(link_path, path)
        {
            self.metadata.values_by_path.insert(link_path.clone(), JsonValue::Null);
        }
        if self.configured_paths.iter().any(|configured| *configured == path) {
            self.metadata.values_by_path.insert(path.to_owned(), value);
        }
    }
}
