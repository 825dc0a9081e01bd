//! Parses placeholders such as `{id}` and `{slot-1d:%Y/%m/%d}`, for globs, request templates and SQL hooks.

use std::ops::Range;

/// A placeholder of the form `{name[offset][:format]}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder<'a> {
    /// One or more ASCII letters, digits and underscores.
    pub name: &'a str,
    /// A time offset with its sign, such as `-1d`, or an empty string. It is not validated.
    pub offset: &'a str,
    /// The text after the first colon. It is not validated.
    pub format: Option<&'a str>,
    /// The byte range of the placeholder in the parsed text, including its braces.
    pub span: Range<usize>,
}

impl Placeholder<'_> {
    /// Returns whether the placeholder has an offset or a format.
    pub fn has_modifiers(&self) -> bool {
        !self.offset.is_empty() || self.format.is_some()
    }
}

/// Parses the placeholder at the start of `text`. Returns `None` if `text` does not start with one.
pub fn parse_placeholder(text: &str) -> Option<Placeholder<'_>> {
    let (body, _) = text.strip_prefix('{')?.split_once('}').filter(|(body, _)| !body.contains('{'))?;
    let (head, format) = body.split_once(':').map_or((body, None), |(head, format)| (head, Some(format)));
    let (name, offset) = head.split_at(head.find(['+', '-']).unwrap_or(head.len()));
    is_word(name).then_some(Placeholder { name, offset, format, span: 0..body.len() + 2 })
}

/// Returns the placeholders in `text` whose names are identifiers, in order. Any other brace is literal text, as JSON
/// and GraphQL bodies require.
pub fn find_placeholders(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    text.match_indices('{').filter_map(|(start, _)| {
        let placeholder = parse_placeholder(&text[start..]).filter(|placeholder| is_identifier(placeholder.name))?;
        Some(Placeholder { span: start..start + placeholder.span.end, ..placeholder })
    })
}

/// Returns whether `text` is an ASCII letter followed by any ASCII letters, digits and underscores.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic()) && is_word(text)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_name_offset_and_format() {
        let expected = Placeholder { name: "slot", offset: "-1d", format: Some("%Y-%m:%d"), span: 0..18 };
        assert_eq!(parse_placeholder("{slot-1d:%Y-%m:%d}/a"), Some(expected));
        assert!(parse_placeholder("{_1}").is_some_and(|placeholder| !placeholder.has_modifiers()));
    }

    #[test]
    fn rejects_malformed_placeholders() {
        for text in ["", "a{b}", "{}", "{a", "{a b}", "{a,b}", "{a:{b}}", "{:a}", "{é}"] {
            assert_eq!(parse_placeholder(text), None, "{text}");
        }
    }

    #[test]
    fn finds_placeholders_inside_json() {
        let text = r#"{"id":{id},"range":{2},"day":"{slot:%F}"}"#;
        let actual: Vec<&str> = find_placeholders(text).map(|placeholder| &text[placeholder.span]).collect();
        assert_eq!(actual, ["{id}", "{slot:%F}"]);
    }
}
