//! Checks the structure of a JSON document: whether an envelope wraps its rows, and whether its first array is a
//! header.

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use snowchute_model::{Diagnostic, GridOptions, Hint};

use crate::limits;
use crate::read::grid::{HeaderSearch, classify_cell};
use crate::read::header_names::KnownNames;
use crate::read::sample_row::SampleRow;

/// An object with at least this many keys is a map and not a record, if all keys are ids or all values are objects.
const MIN_ID_KEYS: usize = 100;
/// An object with at least this many keys is a map, if all its values have the same JSON type.
const MIN_UNIFORM_KEYS: usize = 1_000;
/// The maximum depth at which an array of rows is detected. `data.page.items` has depth 3.
const MAX_ENVELOPE_DEPTH: usize = 3;
const MAX_SAMPLED_ARRAYS: usize = 20;

struct FieldsVisitor;

impl<'a> Visitor<'a> for FieldsVisitor {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let fields = std::iter::from_fn(|| map.next_entry().transpose()).take(limits::MAX_COLUMNS).collect();
        // Fields beyond `limits::MAX_COLUMNS` are discarded, which bounds the memory.
        while map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
        fields
    }
}

/// Returns the fields of `object` in order. Returns no fields for invalid JSON, which the record parser reports.
fn list_fields(object: &[u8]) -> Vec<(String, &RawValue)> {
    serde_json::Deserializer::from_slice(object).deserialize_map(FieldsVisitor).unwrap_or_default()
}

/// Returns the dotted path and byte length of each array of objects in `fields`.
fn list_row_arrays(fields: &[(String, &RawValue)], depth: usize) -> Vec<(String, usize)> {
    let find_arrays = |(key, value): &(String, &RawValue)| match value.get().as_bytes() {
        [b'[', items @ ..] if items.trim_ascii_start().starts_with(b"{") => vec![(key.clone(), items.len())],
        object @ [b'{', ..] if depth < MAX_ENVELOPE_DEPTH => {
            let nested = list_row_arrays(&list_fields(object), depth + 1);
            nested.into_iter().map(|(path, length)| (format!("{key}.{path}"), length)).collect()
        }
        _ => Vec::new(),
    };
    fields.iter().filter(|(key, _)| !key.contains('.')).flat_map(find_arrays).collect()
}

/// Checks a document that is a single object, and so one row. Returns a note if it appears to wrap its rows, and an
/// error if it appears to be a large map.
pub fn check_single_object(object: &[u8], known_names: &KnownNames) -> Result<Option<Diagnostic>, Diagnostic> {
    let fields = list_fields(object);
    let keys: Vec<String> = fields.iter().map(|(key, _)| key.clone()).collect();
    let get_json_type = |value: &RawValue| value.get().bytes().next().filter(|byte| b"{[\"".contains(byte));
    let mut json_types =
        fields.iter().filter(|(_, value)| value.get() != "null").map(|(_, value)| get_json_type(value));
    let first_type = json_types.next().flatten();
    let is_uniform = json_types.all(|json_type| json_type == first_type);
    let has_id_keys = keys.iter().all(|key| classify_cell(key).is_value());
    let has_entries = has_id_keys || (is_uniform && first_type == Some(b'{'));
    let entries_hint = Hint::set_option("entries", vec!["key".to_owned(), "value".to_owned()]);

    let is_map = (has_entries && keys.len() >= MIN_ID_KEYS) || (is_uniform && keys.len() >= MIN_UNIFORM_KEYS);
    if is_map && known_names.compute_match_fraction(&keys) < 0.5 {
        let message = format!(
            "it is one object with {} or more keys that look like data, and each would become a column; set `entries = \
             [\"key\", \"value\"]` for a row from each key, or `format = \"jsonl\"` if it is one record",
            keys.len()
        );
        return Err(Diagnostic::new(message, [entries_hint]));
    }
    if has_id_keys && keys.len() > 1 {
        let message = "it is one object, loaded as one row; for a row from each key, set `entries`";
        return Ok(Some(Diagnostic::new(message, [entries_hint])));
    }
    let largest = list_row_arrays(&fields, 1).into_iter().max_by_key(|(_, length)| *length);
    Ok(largest.map(|(path, _)| {
        let message =
            format!("it is one object, loaded as one row; for a row from each item, set `records = \"{path}\"`");
        Diagnostic::new(message, [Hint::set_option("records", path.as_str())])
    }))
}

/// Fails unless there is evidence that `names`, the first array, is a header. `following` is the text after that array.
pub fn check_header_array(names: &[String], mut following: &[u8], known_names: &KnownNames) -> Result<(), Diagnostic> {
    let mut sample = vec![names.to_vec()];
    while sample.len() <= MAX_SAMPLED_ARRAYS {
        following = following.trim_ascii_start();
        following = following.strip_prefix(b",").unwrap_or(following);
        let mut arrays = serde_json::Deserializer::from_slice(following).into_iter::<Vec<Value>>();
        let Some(Ok(items)) = arrays.next() else { break };
        following = &following[arrays.byte_offset()..];
        let to_text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        sample.push(items.iter().map(to_text).collect::<SampleRow>());
    }
    let search = HeaderSearch { sample: &sample, row_offsets: &[], options: &GridOptions::default(), known_names };
    match search.has_header_evidence() {
        true => Ok(()),
        false => Err(Diagnostic::new(
            "the first array could be a row or the column names; set `header` to false or to the column names, or to \
             true if it is a header",
            [false, true].map(|is_header| Hint::set_option("header", is_header)),
        )),
    }
}
