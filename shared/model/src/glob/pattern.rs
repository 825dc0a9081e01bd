//! Parses a glob into tokens, and matches it as a regular expression.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use regex_lite::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::class::CharacterClass;
use super::hidden::{self, mark_hidden_segments};
use crate::placeholder::{Placeholder, parse_placeholder};

/// The directory name that Hive and Spark write for a null partition value.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// `*`, `?` and `[0-9]` match within one path segment, `**` across directories, and `{name}` is a `*` whose text is
/// captured. The extension matches in any letter case. Wildcards skip [hidden names](crate::is_hidden_path).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    tokens: Vec<Token>,
    regex: Regex,
    names: Vec<String>,
}

/// One element of a pattern.
#[derive(Clone, Debug)]
pub enum Token {
    /// The first token of every pattern. The wildcards after it do not match `HIDDEN_MARKER`.
    SkipHidden,
    /// Accepts `HIDDEN_MARKER` beside a literal character at the start or end of a segment. `is_certain` if every
    /// name that the segment matches is hidden at that end.
    Marker {
        is_certain: bool,
    },
    /// `[0-9]`
    Class(CharacterClass),
    Literal(char),
    CaseInsensitiveLiteral(char),
    /// `?`
    AnyChar,
    /// `*`
    Star,
    /// `{name}`
    Capture,
    /// `**`
    DoubleStar,
    /// `**/`
    Directories,
}

impl Token {
    pub(super) fn format_regex(&self) -> String {
        let escape_literal = |literal: &char| regex_lite::escape(literal.encode_utf8(&mut [0; 4]));
        match self {
            Self::SkipHidden => String::new(),
            Self::Marker { .. } => r"\x00?".into(),
            Self::Class(class) => class.format_regex(),
            Self::Literal(literal) => escape_literal(literal),
            Self::CaseInsensitiveLiteral(literal) => format!("(?i:{})", escape_literal(literal)),
            Self::AnyChar => r"[^/\x00]".into(),
            Self::Star => r"[^/\x00]*".into(),
            Self::Capture => r"([^/\x00]+?)".into(),
            Self::DoubleStar => r"[^\x00]*".into(),
            Self::Directories => r"(?:[^\x00]*/)?".into(),
        }
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn get_tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Returns the names of the `{name}` captures, in order.
    pub fn get_capture_names(&self) -> &[String] {
        &self.names
    }

    /// Returns the directory that contains every match, with its trailing slash, or an empty string.
    pub fn get_directory_prefix(&self) -> &str {
        let literal_prefix = &self.text[..self.text.find(['*', '?', '{', '[']).unwrap_or(self.text.len())];
        &literal_prefix[..literal_prefix.rfind('/').map_or(0, |slash| slash + 1)]
    }

    pub fn matches_path(&self, path: &str) -> bool {
        self.regex.is_match(&mark_hidden_segments(path))
    }

    /// Matches `path` with wildcards that do not skip hidden names.
    pub fn matches_including_hidden(&self, path: &str) -> bool {
        self.regex.is_match(path)
    }

    /// Returns each capture's name and value, or `None` if `path` does not match. In a Hive partition directory
    /// (`name=value/`), percent escapes are decoded. A null partition value is returned as an empty string.
    pub fn extract_captures(&self, path: &str) -> Option<Vec<(String, String)>> {
        self.map_captures(path, decode_capture)
    }

    /// Returns each capture's name and undecoded text, or `None` if `path` does not match.
    pub fn get_raw_captures(&self, path: &str) -> Option<Vec<(String, String)>> {
        self.map_captures(path, |path, range| path[range].to_owned())
    }

    fn map_captures(&self, path: &str, get_value: fn(&str, Range<usize>) -> String) -> Option<Vec<(String, String)>> {
        let path = mark_hidden_segments(path);
        let groups = self.regex.captures(&path)?;
        let values = groups.iter().skip(1).flatten().map(|group| get_value(&path, group.range()));
        Some(self.names.iter().cloned().zip(values).collect())
    }
}

fn decode_capture(path: &str, range: Range<usize>) -> String {
    let text = &path[range.clone()];
    if text == HIVE_NULL {
        return String::new();
    }
    let segment_start = path[..range.start].rfind('/').map_or(0, |slash| slash + 1);
    let is_partition_value = path[segment_start..range.end].contains('=') && path[range.end..].contains('/');
    is_partition_value.then(|| decode_percent_escapes(text)).flatten().unwrap_or_else(|| text.to_owned())
}

/// As in Hive, a `%` that two hexadecimal digits do not follow is literal. Returns `None` if the result is not UTF-8.
fn decode_percent_escapes(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        match part.split_at_checked(2).filter(|(digits, _)| digits.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            Some((digits, rest)) => bytes.extend(u8::from_str_radix(digits, 16).into_iter().chain(rest.bytes())),
            None => bytes.extend(b"%".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8(bytes).ok()
}

/// Parses the token that `text` starts with, and returns its length in bytes. Adds a capture's name to `names`.
pub(super) fn parse_token(text: &str, first: char, names: &mut Vec<String>) -> Result<(Token, usize), String> {
    Ok(match first {
        '*' if text.starts_with("**/") => (Token::Directories, 3),
        '*' if text.starts_with("**") => (Token::DoubleStar, 2),
        '*' => (Token::Star, 1),
        '?' => (Token::AnyChar, 1),
        '[' => CharacterClass::parse_prefix(text).map(|(class, length)| (Token::Class(class), length))?,
        '{' => {
            let placeholder = parse_placeholder(text).filter(|placeholder| !placeholder.has_modifiers());
            let Placeholder { name, span, .. } = placeholder.ok_or("braces must hold one column name, like `{day}`")?;
            if names.iter().any(|previous| previous.eq_ignore_ascii_case(name)) {
                return Err(format!("`{{{name}}}` appears twice"));
            }
            names.push(name.to_owned());
            (Token::Capture, span.end)
        }
        literal => (Token::Literal(literal), literal.len_utf8()),
    })
}

/// Returns the tokens of the pattern `text`, and the names of its captures.
fn parse_tokens(text: &str) -> Result<(Vec<Token>, Vec<String>), String> {
    let is_extension = |dot: &usize| !text[*dot..].contains(['/', '*', '?', '{', '}', '[', ']']);
    let extension_start = text.rfind('.').filter(is_extension).unwrap_or(text.len());
    let (mut tokens, mut names, mut offset) = (vec![Token::SkipHidden], Vec::new(), 0);
    for segment in text.split_inclusive('/') {
        let (start, name) = (offset, segment.trim_end_matches('/'));
        // `a**/` may match no slash, and then `name` is only the end of a segment of the path.
        let is_complete_segment =
            text[..start].strip_suffix("**/").is_none_or(|rest| rest.is_empty() || rest.ends_with('/'));
        while let Some(first) = segment[offset - start..].chars().next() {
            let (token, length) = parse_token(&segment[offset - start..], first, &mut names)?;
            let is_literal = matches!(token, Token::Literal(_));
            if is_literal && offset == start {
                tokens.push(Token::Marker { is_certain: is_complete_segment && hidden::has_hidden_start(name) });
            }
            tokens.push(if offset >= extension_start { Token::CaseInsensitiveLiteral(first) } else { token });
            offset += length;
            if is_literal && offset == start + name.len() {
                tokens.push(Token::Marker { is_certain: is_complete_segment && hidden::has_hidden_end(name) });
            }
        }
    }
    Ok((tokens, names))
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(format!("`{text}` must be a path from the root of the bucket or archive, like `orders/*.csv`"));
        }
        let (tokens, names) = parse_tokens(text).map_err(|reason| format!("in `{text}`, {reason}"))?;
        let expression: String = tokens.iter().map(Token::format_regex).collect();
        let regex = Regex::new(&format!("(?s)^{expression}$")).map_err(|error| error.to_string())?;
        Ok(Self { text: text.to_owned(), tokens, regex, names })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Pattern {
    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_pattern(text: &str) -> Pattern {
        text.parse().unwrap()
    }

    #[test]
    fn matches_across_directories_only_with_double_star() {
        assert!(parse_pattern("csv/*.csv").matches_path("csv/a (1).CSV"));
        assert!(!parse_pattern("csv/*.csv").matches_path("csv/x/a.csv"));
        assert!(!parse_pattern("csv/*.csv").matches_path("CSV/a.csv"));
        assert!(parse_pattern("csv/**/*.csv").matches_path("csv/a.csv"));
        assert!(parse_pattern("csv/**/*.csv").matches_path("csv/x/y/a.csv"));
    }

    #[test]
    fn captures_placeholder_values() {
        let days = parse_pattern("in/dt={day}/{partner}_*.csv");
        let expected = [("day".to_owned(), "2024-01-02".to_owned()), ("partner".to_owned(), "acme".to_owned())];
        assert_eq!(days.extract_captures("in/dt=2024-01-02/acme_1_2.csv").unwrap(), expected);
        assert_eq!(days.get_directory_prefix(), "in/");
    }

    #[test]
    fn matches_hidden_names_only_with_literals() {
        for path in [".a.csv", "_temporary/0/a.csv", "x/.y/a.csv", "a.csv.crc", "_SUCCESS", "Thumbs.db", "~$a.csv"] {
            for text in ["**", "**/*.*", "**/*_*", "**/{name}", "**/?*", "**/[!b]*", "**/*.csv", "**/T*"] {
                assert!(!parse_pattern(text).matches_path(path), "{text} matches {path}");
            }
            assert!(parse_pattern(path).matches_path(path), "{path}");
        }
        assert!(parse_pattern("**").matches_path("_orders/_2024.csv"));
        assert!(parse_pattern(".*/*.tmp").matches_path(".in/a.TMP"));
        assert!(!parse_pattern(".*/*.csv").matches_path(".in/.a.csv"));
    }

    #[test]
    fn matches_one_character_per_class() {
        assert!(parse_pattern("in/part-[0-9a].csv").matches_path("in/part-7.CSV"));
        assert!(!parse_pattern("in/part-[0-9a].csv").matches_path("in/part-b.csv"));
        assert!(parse_pattern("a[[]1[]].[!x]sv").matches_path("a[1].tsv"));
        assert!(!parse_pattern("a[!x]b").matches_path("a/b"));
        assert_eq!(parse_pattern("in/[ab]/x.csv").get_directory_prefix(), "in/");
    }

    #[test]
    fn decodes_only_partition_values() {
        let captures = parse_pattern("{a}/k={b}/k={c}/k={d}/k={e}.csv")
            .extract_captures("1%20/k=%C3%A9%3A/k=__HIVE_DEFAULT_PARTITION__/k=5%/k=%41.csv");
        let values: Vec<String> = captures.unwrap().into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["1%20", "é:", "", "5%", "%41"]);
    }

    #[test]
    fn rejects_malformed_patterns() {
        for text in ["", "/a.csv", "a/../b", "{a", "*.{csv,tsv}", "{a}/{a}", "a[0-9", "[9-0]", "[a/b]", "[[:digit:]]"] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
