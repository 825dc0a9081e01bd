//! Formats values for the hashes that checkpoints and manifests store.
//!
//! The output is part of the stored format. If it changes, unfinished runs fetch their pages again and stored
//! validators stop matching.

/// Encloses `text` in double quotes, and escapes double quotes, backslashes and unprintable characters.
pub fn quote_string(text: &str) -> String {
    let escape = |character: char| match character {
        '\'' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Returns `Some(text)` or `None`.
pub fn format_option(text: Option<String>) -> String {
    text.map_or_else(|| "None".to_owned(), |text| format!("Some({text})"))
}

/// Returns a list such as `[("accept", "text/csv"), ("x-account", "7")]`.
pub fn format_pairs(pairs: &[(String, String)]) -> String {
    let format_pair = |(name, value): &(String, String)| format!("({}, {})", quote_string(name), quote_string(value));
    format!("[{}]", pairs.iter().map(format_pair).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preserves_stored_format_of_pairs() {
        let pairs = [("a", "it's \"é\"\t\\"), ("b", "\u{7f}")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(format_pairs(&pairs), r#"[("a", "it's \"é\"\t\\"), ("b", "\u{7f}")]"#);
        assert_eq!(format_pairs(&[]), "[]");
    }
}
