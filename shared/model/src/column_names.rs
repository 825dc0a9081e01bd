//! Normalizes source field names to column names, and defines the names of the metadata columns.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

pub const SOURCE: &str = "_source";
pub const SOURCE_ROW: &str = "_source_row";
pub const SOURCE_TIME: &str = "_source_time";
pub const LOAD_ID: &str = "_load_id";
pub const LOADED_AT: &str = "_loaded_at";

/// The columns that are added to every row. All but the last are in the staged Parquet.
pub const METADATA: [&str; 5] = [SOURCE, SOURCE_ROW, SOURCE_TIME, LOAD_ID, LOADED_AT];

pub const VALID_FROM: &str = "_valid_from";
pub const VALID_TO: &str = "_valid_to";
/// The columns that `scd2` adds.
pub const VALIDITY: [&str; 2] = [VALID_FROM, VALID_TO];
/// The column that `soft_delete` adds.
pub const DELETED: &str = "_deleted";

/// The column of a record or an array's element that is a single value.
pub const VALUE: &str = "value";
/// In a child table, the index of the row's element in its array.
pub const INDEX: &str = "_index";
/// In a parent table, a hash of the row's children.
pub const CHILDREN_HASH: &str = "_children_hash";

/// Snowflake's limit is 255 characters. The remainder is reserved for a suffix.
const MAX_NAME_CHARS: usize = 240;

/// Snowflake rejects these as column names, even when they are quoted.
const RESERVED_NAMES: [&str; 6] =
    ["current_date", "current_time", "current_timestamp", "current_user", "localtime", "localtimestamp"];

/// Returns the name of the child table's column that repeats the parent's column `name`.
pub fn format_parent_name(name: &str) -> String {
    format!("parent_{name}")
}

/// Returns `text` in Unicode Normalization Form C.
pub fn to_nfc(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

fn is_combining_mark(character: char) -> bool {
    GeneralCategoryGroup::Mark.contains(CodePointMapData::<GeneralCategory>::new().get(character))
}

/// Returns `key` in lower case and NFC. Each run of characters other than letters, their combining marks and digits
/// becomes one `_`. Each of `RESERVED_NAMES` gets a trailing `_`.
pub fn normalize_name(key: &str) -> String {
    let mut name = String::with_capacity(key.len());
    for character in to_nfc(key.trim()).chars().flat_map(char::to_lowercase).take(MAX_NAME_CHARS) {
        // Lower-casing `İ` adds a dot above that `i` already has.
        let is_redundant = character == '\u{307}' && name.ends_with('i');
        let continues_word = !name.is_empty() && !name.ends_with('_');
        if is_redundant {
            continue;
        } else if character.is_alphanumeric() || (continues_word && is_combining_mark(character)) {
            name.push(character);
        } else if !name.ends_with('_') {
            name.push('_');
        }
    }
    if name.is_empty() || RESERVED_NAMES.contains(&name.as_str()) {
        name.push('_');
    }
    name
}

/// Returns `key` in a form that ignores letter case and word separators. `Order ID` and `order_id` are then equal, but
/// `price $` and `price €` are not.
pub fn fold_name(key: &str) -> String {
    let lower = to_nfc(key).to_lowercase();
    let words = lower.split(|c: char| c.is_whitespace() || matches!(c, '_' | '-' | '.'));
    let folded = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if key.starts_with('_') { format!("_{folded}") } else { folded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizes_names_to_lower_case_words() {
        let keys = [" Order ID ", "a!b", "Größe (cm)", "価格", "", "__v"];
        assert_eq!(keys.map(normalize_name), ["order_id", "a_b", "größe_cm_", "価格", "_", "_v"]);
    }

    #[test]
    fn keeps_combining_marks_and_avoids_reserved_words() {
        let keys = ["मूल्य", "gro\u{308}ße", "İl", "ok ✔\u{FE0F}", "Current Date", "current_date_"];
        assert_eq!(keys.map(normalize_name), ["मूल्य", "größe", "il", "ok_", "current_date_", "current_date_"]);
        assert_eq!(fold_name("gro\u{308}ße"), fold_name("Größe"));
    }

    #[test]
    fn keeps_significant_punctuation_when_folding() {
        assert_eq!(fold_name("Order  ID"), fold_name("order_id"));
        assert_ne!(fold_name("price $"), fold_name("price €"));
        assert_ne!(fold_name("_id"), fold_name("id"));
    }
}
