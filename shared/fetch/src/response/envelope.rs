//! Analyses the envelope of a JSON response: the fields outside its arrays, which may indicate another page or an
//! error.

use std::collections::BTreeMap;

use crate::response::json_scanner::JsonValue;

// Field names are normalised to lower-case letters and digits.
const HAS_MORE_FLAGS: [&str; 9] = [
    "hasmore",
    "hasnext",
    "hasnextpage",
    "hasmorepages",
    "hasmorerecords",
    "hasmoreresults",
    "more",
    "morerecords",
    "moreresults",
];
const IS_LAST_FLAGS: [&str; 4] = ["islast", "islastpage", "lastpage", "endofstream"];
/// These names are also common in records, so they count as flags only with `records` or a next-page token.
const AMBIGUOUS_IS_LAST_FLAGS: [&str; 2] = ["done", "last"];
const NEXT_TOKENS: [&str; 14] = [
    "continuationtoken",
    "nextcursor",
    "nextlink",
    "nextoffset",
    "nextpage",
    "nextpagecursor",
    "nextpagelink",
    "nextpagetoken",
    "nextpageuri",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
    "odatanextlink",
];
/// The parent objects in which a field named `next` refers to pagination.
const PAGING_OBJECTS: [&str; 10] =
    ["", "cursor", "cursors", "info", "links", "meta", "metadata", "pages", "pagination", "paging"];
/// A last page also has these fields, so they are used only to build the suggested config.
const POSITION_FIELDS: [&str; 6] = ["endcursor", "cursor", "after", "href", "link", "url"];
const PAGE_COUNTS: [&str; 4] = ["totalpages", "pagecount", "lastpage", "numpages"];
const RECORD_COUNTS: [&str; 9] = [
    "odatacount",
    "totalcount",
    "totalelements",
    "totalentries",
    "totalhits",
    "totalitems",
    "totalrecords",
    "totalresults",
    "totalsize",
];
/// If one of these fields is present, `total` is a record count.
const PAGE_PARAMETERS: [&str; 7] = ["limit", "maxresults", "offset", "page", "pagesize", "perpage", "startat"];
const ERROR_FIELDS: [&str; 5] = ["error", "errors", "ok", "status", "success"];
const MESSAGE_FIELDS: [&str; 6] = ["detail", "errormessage", "information", "message", "msg", "note"];
const MAX_FIELD_COUNT: usize = 256;

/// A field that indicates another page.
pub struct NextPageEvidence {
    pub path: String,
    /// Whether the field is a boolean flag. Unlike a token or a total, a flag is reliable on the last page.
    pub is_flag: bool,
    /// The value of `fetch.paging` that would fetch the next page.
    pub suggestion: String,
}

struct EnvelopeField {
    name: String,
    parent: String,
    value: JsonValue,
}

/// The relevant envelope fields, keyed by dotted path.
#[derive(Default)]
pub struct Envelope(BTreeMap<String, EnvelopeField>);

impl Envelope {
    pub fn add_field(&mut self, path: &str, value: &JsonValue) {
        let mut names = path.rsplit('.').map(|name| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase());
        let (name, parent) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        // `@odata.nextLink` is one key with a dot in it.
        let name = if parent == "odata" { format!("odata{name}") } else { name };
        let lists: [&[&str]; 11] = [
            &HAS_MORE_FLAGS,
            &IS_LAST_FLAGS,
            &AMBIGUOUS_IS_LAST_FLAGS,
            &NEXT_TOKENS,
            &POSITION_FIELDS,
            &PAGE_COUNTS,
            &RECORD_COUNTS,
            &PAGE_PARAMETERS,
            &ERROR_FIELDS,
            &MESSAGE_FIELDS,
            &["next", "total"],
        ];
        let is_relevant = lists.iter().any(|list| list.contains(&name.as_str()));
        if (is_relevant || *value == JsonValue::Array { is_empty: false }) && self.0.len() < MAX_FIELD_COUNT {
            self.0.insert(path.to_owned(), EnvelopeField { name, parent, value: value.clone() });
        }
    }

    /// Returns the field that indicates another page, if any. `record_count` is `None` unless `records` is configured.
    pub fn find_next_page(&self, record_count: Option<u64>) -> Option<NextPageEvidence> {
        let token = self.find_field(|field| {
            let is_next = field.name == "next" && PAGING_OBJECTS.contains(&field.parent.as_str());
            let is_within_next =
                ["next", "nextpage"].contains(&field.parent.as_str()) && field.is_named(&POSITION_FIELDS);
            (field.is_named(&NEXT_TOKENS) || is_next || is_within_next) && field.value.is_truthy()
        });
        let is_last_flag = |field: &EnvelopeField| {
            field.is_named(&IS_LAST_FLAGS)
                || (field.is_named(&AMBIGUOUS_IS_LAST_FLAGS) && (record_count.is_some() || token.is_some()))
        };
        let find_flag = |has_more: bool| {
            let has_value = |field: &EnvelopeField, expected: bool| {
                field.value.as_text() == Some(if expected { "true" } else { "false" })
            };
            self.find_field(|field| {
                (field.is_named(&HAS_MORE_FLAGS) && has_value(field, has_more))
                    || (is_last_flag(field) && has_value(field, !has_more))
            })
        };
        let flag = find_flag(true);
        if flag.is_none() && find_flag(false).is_some() {
            return None;
        }
        let (path, _) = flag.or(token).or_else(|| self.find_larger_total(record_count?))?;
        let position = token
            .filter(|(_, field)| field.value.as_text().is_some())
            .or_else(|| self.find_field(|field| field.parent.starts_with("next") && field.is_named(&POSITION_FIELDS)))
            .or_else(|| self.find_field(|field| field.is_named(&POSITION_FIELDS[..3]) && field.value.is_truthy()));
        let mut options = match position.map(|(path, field)| (path, field.value.as_text().unwrap_or_default())) {
            Some((path, value)) if value.starts_with(['/', '?']) || value.contains("://") => {
                format!(r#"type = "next_url", next = {path:?}"#)
            }
            Some((path, _)) => format!(r#"type = "cursor", next = {path:?}, param = "cursor""#),
            None if self.find_field(|field| field.name == "offset").is_some() => r#"type = "offset""#.to_owned(),
            None => r#"type = "page""#.to_owned(),
        };
        if let Some((path, field)) = flag {
            options += &format!(", {} = {path:?}", if is_last_flag(field) { "is_last" } else { "has_more" });
        }
        Some(NextPageEvidence { path: path.clone(), is_flag: flag.is_some(), suggestion: format!("{{ {options} }}") })
    }

    fn find_larger_total(&self, record_count: u64) -> Option<(&String, &EnvelopeField)> {
        let has_page_parameter = self.find_field(|field| field.is_named(&PAGE_PARAMETERS)).is_some();
        self.find_field(|field| {
            let number = field.value.as_text().and_then(|text| text.parse::<u64>().ok()).unwrap_or_default();
            let counts_records = field.is_named(&RECORD_COUNTS) || (field.name == "total" && has_page_parameter);
            record_count > 0
                && ((counts_records && number > record_count) || (field.is_named(&PAGE_COUNTS) && number > 1))
        })
    }

    /// Returns whether a top-level field reports an error. Without `records`, the response is itself a record, so a
    /// `status` of `failed` may be data.
    pub fn reports_error(&self, has_records_path: bool) -> bool {
        self.iter_top_level().any(|field| {
            let text = field.value.as_text().unwrap_or_default().to_lowercase();
            match field.name.as_str() {
                "success" | "ok" => text == "false",
                "error" => field.value.is_truthy(),
                "errors" => field.value.is_truthy() && !matches!(field.value, JsonValue::Literal(_)),
                "status" => {
                    ["error", "fail"].contains(&text.as_str()) || (has_records_path && text.starts_with("fail"))
                }
                _ => false,
            }
        })
    }

    /// Returns whether a top-level field has a human-readable message that reports neither success nor an empty result.
    pub fn has_message(&self) -> bool {
        let is_benign = |text: &str| {
            text == "ok"
                || ["success", "no more", "no result", "no record", "no data"]
                    .iter()
                    .any(|start| text.starts_with(start))
        };
        let mut messages =
            self.iter_top_level().filter(|field| field.is_named(&MESSAGE_FIELDS) && field.value.is_truthy());
        messages.any(|field| !is_benign(&field.value.as_text().unwrap_or_default().to_lowercase()))
    }

    /// Returns whether the envelope has an array that may contain records.
    pub fn has_nonempty_array(&self) -> bool {
        self.find_field(|field| field.value == JsonValue::Array { is_empty: false } && !field.is_named(&ERROR_FIELDS))
            .is_some()
    }

    fn iter_top_level(&self) -> impl Iterator<Item = &EnvelopeField> {
        self.0.iter().filter(|(path, _)| !path.contains('.')).map(|(_, field)| field)
    }

    fn find_field(&self, matches: impl Fn(&EnvelopeField) -> bool) -> Option<(&String, &EnvelopeField)> {
        self.0.iter().find(|(_, field)| matches(field))
    }
}

impl EnvelopeField {
    fn is_named(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }
}

/// Returns whether `line`, the only line of a response, is an error message and not the header of a file with no rows.
pub fn is_error_line(line: &str, is_served_as_csv: bool) -> bool {
    const ERROR_WORDS: [&str; 7] = ["error", "exception", "fail", "forbidden", "invalid", "denied", "unauthorized"];
    let line = line.trim().to_lowercase();
    let cells: Vec<&str> = line.split([',', ';', '\t', '|']).collect();
    let is_prose =
        |cell: &&str| cell.contains(": ") || cell.ends_with(['.', '!']) || cell.split_whitespace().count() > 5;
    let mut first_words = cells[0].split(|c: char| !c.is_alphanumeric() && c != '_');
    let has_error_word =
        first_words.any(|word| ERROR_WORDS.contains(&word.trim_end_matches("ed")) || ERROR_WORDS.contains(&word));
    let is_header = match cells[..] {
        [only] => is_served_as_csv && !only.contains(' '),
        [first, second] => !(second.starts_with(' ') && (first.contains(' ') || second.trim().contains(' '))),
        _ => true,
    };
    !is_header || has_error_word || cells.iter().any(is_prose)
}
