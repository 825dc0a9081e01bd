//! Character classes in patterns, such as `[0-9]` and `[!a-c]`.

use std::ops::RangeInclusive;

use super::hidden::HIDDEN_MARKER;

/// Matches one character of a file or directory name.
#[derive(Clone, Debug)]
pub struct CharacterClass {
    pub ranges: Vec<RangeInclusive<char>>,
    pub is_negated: bool,
}

impl CharacterClass {
    /// Parses the class at the start of `text`, which must start with `[`. Returns the class and its length in bytes.
    pub(super) fn parse_prefix(text: &str) -> Result<(Self, usize), String> {
        let is_negated = text[1..].starts_with(['!', '^']);
        let start = 1 + usize::from(is_negated);
        // As in a shell, a `]` in the first position is a member of the class.
        let closing_bracket = text[start..].char_indices().skip(1).find(|(_, character)| *character == ']');
        let (length, _) = closing_bracket.ok_or("a `[` has no closing `]`; write `[[]` to match a literal `[`")?;
        let members: Vec<char> = text[start..start + length].chars().collect();
        if members.starts_with(&['[', ':']) {
            return Err("named character classes are not supported; use a range such as `[0-9]`".to_owned());
        }
        let (mut remaining, mut ranges) = (members.as_slice(), Vec::new());
        while let [first, '-', last, rest @ ..] | [first @ last, rest @ ..] = remaining {
            if first > last || (!is_negated && (*first..=*last).contains(&'/')) {
                return Err(format!("the range `{first}-{last}` must be in ascending order, and cannot include `/`"));
            }
            ranges.push(*first..=*last);
            remaining = rest;
        }
        Ok((Self { ranges, is_negated }, start + length + 1))
    }

    pub fn contains_char(&self, character: char) -> bool {
        !matches!(character, '/' | HIDDEN_MARKER)
            && self.ranges.iter().any(|range| range.contains(&character)) != self.is_negated
    }

    pub(super) fn format_regex(&self) -> String {
        let format_range = |range: &RangeInclusive<char>| {
            format!("\\x{{{:x}}}-\\x{{{:x}}}", u32::from(*range.start()), u32::from(*range.end()))
        };
        let ranges: String = self.ranges.iter().map(format_range).collect();
        if self.is_negated { format!("[^/\\x00{ranges}]") } else { format!("[{ranges}]") }
    }
}
