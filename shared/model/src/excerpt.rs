//! Quotes the start of a value in a one-line message.

use crate::row_data::mark_row_data;

/// Returns the start of `text` for a one-line message, marked as row data.
pub fn format_excerpt(text: &[u8]) -> String {
    mark_row_data(&quote_prefix(text))
}

/// Returns the start of `text` in backticks, with its control characters escaped. For row data, use [`format_excerpt`].
pub fn quote_prefix(text: &[u8]) -> String {
    const MAX_CHARS: usize = 80;
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_CHARS * 4 + 4)]);
    let mut quoted = String::from("`");
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_CHARS => return quoted + "...`",
            control if control.is_control() => quoted.extend(control.escape_default()),
            printable => quoted.push(printable),
        }
    }
    quoted + "`"
}
