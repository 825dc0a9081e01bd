//! Detects a format from the first bytes of a file or of an HTTP response.
//!
//! The converter refuses a file on the strength of these results, so it acts only on conclusive ones. The fetcher only
//! decides whether to scan a response as JSON, so it also acts on inconclusive ones.

use crate::format::Format;

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Starts an xls file, or an encrypted workbook of any format.
pub const OLE_MAGIC: &[u8] = b"\xD0\xCF\x11\xE0";
pub const AVRO_MAGIC: &[u8] = b"Obj\x01";
pub const PARQUET_MAGIC: &[u8] = b"PAR1";
pub const ENCRYPTED_PARQUET_MAGIC: &[u8] = b"PARE";

/// The syntax that the first characters of a text indicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The text is empty or ASCII whitespace.
    Blank,
    Json,
    /// The text starts like JSON, but could also be a CSV header such as `{id}` or `[null_count]`.
    PossibleJson,
    /// The text starts with a declaration, a comment or an element. This includes HTML.
    Xml,
    /// The text starts with `<`, but not like XML. Market data has CSV headers like `<ticker>,<date>`.
    Markup,
    Text,
}

/// Returns the binary format whose magic bytes start `head`. A zip is assumed to be a workbook.
pub fn detect_binary_format(head: &[u8]) -> Option<Format> {
    match head.split_at_checked(4)? {
        (ZIP_MAGIC | OLE_MAGIC, _) => Some(Format::Excel),
        (AVRO_MAGIC, _) => Some(Format::Avro),
        // A CSV header could also start with `PAR1` or `PARE`.
        (PARQUET_MAGIC | ENCRYPTED_PARQUET_MAGIC, rest) if rest.iter().copied().any(is_binary_byte) => {
            Some(Format::Parquet)
        }
        _ => None,
    }
}

/// Classifies `head`, which is the decoded start of a text without its byte order mark.
pub fn detect_syntax(head: &str) -> Syntax {
    let head = head.trim_ascii_start();
    let mut significant_bytes = head.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let is_delimited_header = || head.split_once('>').is_some_and(|(_, rest)| rest.starts_with([',', ';', '\t', '|']));
    match (significant_bytes.next(), significant_bytes.next()) {
        (None, _) => Syntax::Blank,
        (Some(b'{'), Some(b'"' | b'}')) => Syntax::Json,
        (Some(b'['), Some(byte)) if is_array_item_start(byte) => Syntax::Json,
        (Some(b'{'), _) => Syntax::PossibleJson,
        (Some(b'['), _) if is_possible_array_body(head[1..].trim_start()) => Syntax::PossibleJson,
        (Some(b'<'), Some(b'?' | b'!')) => Syntax::Xml,
        (Some(b'<'), Some(b'A'..)) if !is_delimited_header() => Syntax::Xml,
        (Some(b'<'), _) => Syntax::Markup,
        _ => Syntax::Text,
    }
}

fn is_array_item_start(byte: u8) -> bool {
    matches!(byte, b'{' | b'[' | b']' | b'"' | b'-' | b'0'..=b'9')
}

fn is_possible_array_body(body: &str) -> bool {
    let starts_with_word = |word: &str| body.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    body.bytes().next().is_none_or(is_array_item_start) || ["true", "false", "null"].into_iter().any(starts_with_word)
}

/// Returns whether `head` has an HTML doctype or an `html` start tag at any position.
pub fn contains_html_tag(head: &str) -> bool {
    let lowercase = head.to_ascii_lowercase();
    lowercase.contains("<!doctype html") || lowercase.contains("<html")
}

/// Returns whether the markup `head`, whose first element is `root_name`, is an HTML page. Unless the file
/// `is_declared_xml` or has an XML declaration, a fragment such as `<table>` counts as a page.
pub fn is_html_page(head: &str, root_name: &str, is_declared_xml: bool) -> bool {
    // Legacy reporting tools save pages with these roots as `.xls`.
    const FRAGMENT_ROOTS: [&str; 9] = ["head", "body", "meta", "title", "style", "script", "div", "h1", "table"];
    let (head, root_name) = (head.to_lowercase(), root_name.to_lowercase());
    head.starts_with("<!doctype html")
        || root_name == "html"
        || (!is_declared_xml && !head.starts_with("<?xml") && FRAGMENT_ROOTS.contains(&root_name.as_str()))
}

/// Returns whether `head` has a control character other than whitespace, and so may be binary data.
pub fn contains_control_char(head: &str) -> bool {
    head.contains(|character: char| character.is_control() && !character.is_whitespace())
}

/// Returns whether `head` has too many control bytes to be text. About 1 in 12 random bytes is one, and the threshold
/// tolerates a few of them in text.
pub fn is_binary(head: &str) -> bool {
    head.bytes().filter(|&byte| is_binary_byte(byte)).count() > (head.chars().count() / 25).max(3)
}

/// Returns whether `byte` is a control byte that no CSV dialect uses as a field or row separator.
fn is_binary_byte(byte: u8) -> bool {
    matches!(byte, 0x00 | 0x02..=0x08 | 0x0E..=0x19)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_json_and_xml_from_csv_headers() {
        for (head, expected) in [
            (" \r\n", Syntax::Blank),
            ("{ \"a\": 1}", Syntax::Json),
            ("\n[\n-1]", Syntax::Json),
            ("{id},{name}", Syntax::PossibleJson),
            ("[null, 1]", Syntax::PossibleJson),
            ("[", Syntax::PossibleJson),
            ("[id],[name]", Syntax::Text),
            ("<?xml version=\"1.0\"?>", Syntax::Xml),
            ("<rows><row/>", Syntax::Xml),
            ("<ticker>,<date>", Syntax::Markup),
            ("id,name", Syntax::Text),
        ] {
            assert_eq!(detect_syntax(head), expected, "{head}");
        }
    }

    #[test]
    fn requires_binary_bytes_after_parquet_magic() {
        assert_eq!(detect_binary_format(b"PAR1\x15\x04"), Some(Format::Parquet));
        assert_eq!(detect_binary_format(b"PARENT,CHILD\n"), None);
    }

    #[test]
    fn accepts_html_fragment_roots_in_declared_xml() {
        assert!(is_html_page("<table><tr>", "table", false));
        assert!(!is_html_page("<table><tr>", "table", true));
        assert!(is_html_page("<HTML>", "HTML", true));
    }
}
