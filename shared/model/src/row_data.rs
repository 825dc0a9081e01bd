//! Delimits the row data that a message quotes, so that a log can omit it.
//!
//! The delimiters are Unicode noncharacters, which are reserved for use inside a program, and they survive any
//! formatting of the message. Logs call [`redact_row_data`]; the terminal and stored messages [`unmark_row_data`].

const START: char = '\u{FDD0}';
const END: char = '\u{FDD1}';
const REDACTED: &str = "[redacted]";

/// Returns `text` between the delimiters. Surrounding whitespace stays outside them.
pub fn mark_row_data(text: &str) -> String {
    let text = unmark_row_data(text);
    let data = text.trim();
    if data.is_empty() { text } else { text.replacen(data, &format!("{START}{data}{END}"), 1) }
}

/// Marks the values in an error message that another program wrote: everything from its first quotation mark or
/// square bracket to its end, since a value may itself contain any closing character.
pub fn mark_quoted_values(message: &str) -> String {
    let (description, values) = message.split_at(message.find(['\'', '"', '`', '[', '{']).unwrap_or(message.len()));
    format!("{description}{}", mark_row_data(values))
}

/// Returns `message` with its row data, and without the delimiters.
pub fn unmark_row_data(message: &str) -> String {
    message.replace([START, END], "")
}

/// For `#[serde(serialize_with)]`, so that no stored message has the delimiters.
pub fn serialize_unmarked<S: serde::Serializer>(message: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&unmark_row_data(message))
}

/// Returns `message` with a placeholder for each span of row data.
pub fn redact_row_data(message: &str) -> String {
    let mut parts = message.split(START);
    let prefix = parts.next().unwrap_or_default();
    let suffixes = parts.flat_map(|part| [REDACTED, part.split_once(END).map_or("", |(_, suffix)| suffix)]);
    [prefix].into_iter().chain(suffixes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_delimiters_from_row_data() {
        let message = format!("a {} b", mark_row_data(&format!("x{END}y")));
        assert_eq!(redact_row_data(&message), "a [redacted] b");
        assert_eq!(unmark_row_data(&message), "a xy b");
        assert_eq!(redact_row_data(&mark_quoted_values("Numeric value 'O'Hara' is bad")), "Numeric value [redacted]");
    }
}
