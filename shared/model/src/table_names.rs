//! Normalizes captured values to parts of table names.

use icu_normalizer::DecomposingNormalizerBorrowed;

use crate::column_names::normalize_name;

/// Returns `value` as words of lower-case ASCII letters and digits, joined by single `_`. A Latin letter loses its
/// accent, and any other letter becomes `u` and its code point. The result is empty if `value` has no letter or digit.
///
/// Tables are found by this result, so it must never change.
pub fn normalize_table_part(value: &str) -> String {
    let convert_character = |character: char| {
        let base = DecomposingNormalizerBorrowed::new_nfd().normalize_iter(std::iter::once(character)).next();
        match base.filter(char::is_ascii) {
            Some(base) => base.to_string(),
            None if character == 'ß' => "ss".to_owned(),
            None => format!("u{:04x}", u32::from(character)),
        }
    };
    normalize_name(value).trim_matches('_').chars().map(convert_character).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizes_values_to_ascii_words() {
        for (value, expected) in [
            (" Order Items (EU) ", "order_items_eu"),
            ("__a__b__", "a_b"),
            ("x\"; DROP TABLE y; --", "x_drop_table_y"),
            ("Größe Donne\u{301}es", "grosse_donnees"),
            ("売上 2024", "u58f2u4e0a_2024"),
            ("../!", ""),
        ] {
            assert_eq!(normalize_table_part(value), expected);
        }
    }
}
