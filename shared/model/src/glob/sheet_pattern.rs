//! Patterns for the names of sheets.

use regex_lite::Regex;

use super::pattern::{Token, parse_token};
use crate::column_names::to_nfc;
use crate::placeholder::find_placeholders;

/// Has the wildcards and captures of a [`Pattern`](super::Pattern). It ignores letter case and surrounding spaces, and
/// treats no name as hidden.
#[derive(Clone, Debug)]
pub struct SheetPattern {
    regex: Regex,
    names: Vec<String>,
}

impl SheetPattern {
    /// Returns `None` if `text` has no wildcard or capture, and is therefore the name of one sheet. A sheet's name
    /// cannot contain `*`, `?` or `[`.
    pub fn parse_option(text: &str) -> Result<Option<Self>, String> {
        let has_capture = find_placeholders(text).any(|placeholder| !placeholder.has_modifiers());
        if !has_capture && !text.contains(['*', '?', '[']) {
            return Ok(None);
        }
        let (normalized, mut names, mut expression) = (to_nfc(text.trim()), Vec::new(), String::new());
        let mut rest = &*normalized;
        while let Some(first) = rest.chars().next() {
            let (token, length) =
                parse_token(rest, first, &mut names).map_err(|reason| format!("in `{text}`, {reason}"))?;
            expression += &format_regex(&token);
            rest = &rest[length..];
        }
        let regex = Regex::new(&format!("(?si)^{expression}$")).map_err(|error| error.to_string())?;
        Ok(Some(Self { regex, names }))
    }

    /// Returns the names of the `{name}` captures, in order.
    pub fn get_capture_names(&self) -> &[String] {
        &self.names
    }

    /// Returns each capture's name and value, or `None` if `sheet_name` does not match.
    pub fn extract_captures(&self, sheet_name: &str) -> Option<Vec<(String, String)>> {
        let sheet_name = to_nfc(sheet_name.trim());
        let groups = self.regex.captures(&sheet_name)?;
        let values = groups.iter().skip(1).flatten().map(|group| group.as_str().to_owned());
        Some(self.names.iter().cloned().zip(values).collect())
    }
}

fn format_regex(token: &Token) -> String {
    match token {
        Token::AnyChar => ".".to_owned(),
        Token::Star | Token::DoubleStar | Token::Directories => ".*".to_owned(),
        Token::Capture => "(.+?)".to_owned(),
        // The flag `i` applies only to ASCII.
        Token::Literal(literal) if !literal.is_ascii() => {
            format!("(?:{literal}|{}|{})", literal.to_lowercase(), literal.to_uppercase())
        }
        _ => token.format_regex(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_names_in_any_case_and_captures_their_text() {
        let pattern = SheetPattern::parse_option("Übersicht q[1-4] {region}").unwrap().unwrap();
        assert_eq!(
            pattern.extract_captures(" üBERSICHT Q2 North/East ").unwrap(),
            [("region".into(), "North/East".into())]
        );
        assert_eq!(pattern.extract_captures("Übersicht Q5 North"), None);
        assert!(SheetPattern::parse_option("*").unwrap().unwrap().extract_captures(".a.tmp").is_some());
    }

    #[test]
    fn treats_text_without_wildcards_as_a_name() {
        assert!(["Sales", "a {b c}", "{1}"].iter().all(|text| SheetPattern::parse_option(text).unwrap().is_none()));
        assert!(["[a", "{a} {a}"].iter().all(|text| SheetPattern::parse_option(text).is_err()));
    }
}
