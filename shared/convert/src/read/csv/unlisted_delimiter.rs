//! Detects delimiters that are never inferred, such as `~|~` or `^`, so that the file is refused instead of misparsed.

use std::borrow::Cow;

use crate::read::grid::{CellKind, classify_cell};

/// Characters that occur in delimiters and rarely start or end a value.
const DELIMITER_CHARACTERS: &str = "~^*#@!:|;¦§¬\u{1}\u{1c}\u{1f}";

/// Returns a string that splits the header and every row consistently. `inferred_delimiter` is `None` if inference
/// found only one column.
pub fn find_unlisted_delimiter(lines: &[Cow<str>], inferred_delimiter: Option<char>) -> Option<String> {
    let [header, _, ..] = lines else { return None };
    let is_delimiter_character =
        |character| DELIMITER_CHARACTERS.contains(character) || Some(character) == inferred_delimiter;
    let splits_all_lines = |delimiter: &&str| {
        let count = header.matches(delimiter).count();
        lines.iter().all(|line| line.matches(delimiter).count() >= count)
    };
    let mut runs = header.split(|character| !is_delimiter_character(character)).filter(|run| !run.is_empty());
    let candidate = match inferred_delimiter {
        // `a,,b` has an unnamed column, but `a||b` has a longer delimiter.
        Some(inferred_delimiter) => runs.find(|run| run.contains(inferred_delimiter)).filter(|run| {
            (*run == "||" || run.chars().any(|character| character != inferred_delimiter))
                && header.split(run).all(|name| !name.contains(inferred_delimiter))
        }),
        // A lone colon is excluded, because it is as likely to be part of a time.
        None => runs.find(|run| *run != ":" && !header.starts_with(run) && !header.ends_with(run)),
    };
    let is_space_separated = inferred_delimiter.is_none() && is_separated_by_spaces(header, &lines[1..]);
    candidate.or(is_space_separated.then_some(" ")).filter(splits_all_lines).map(str::to_owned)
}

/// Returns `true` if the header and every row have the same word count, and at least one word position is always
/// numeric.
fn is_separated_by_spaces(header: &str, rows: &[Cow<str>]) -> bool {
    let names: Vec<&str> = header.split(' ').collect();
    let kinds: Vec<Vec<CellKind>> =
        rows.iter().map(|row| row.split(' ').take(names.len() + 1).map(classify_cell).collect()).collect();
    let has_columns = names.len() > 1
        && kinds.iter().all(|row| row.len() == names.len())
        && (0..names.len()).any(|index| kinds.iter().all(|row| row[index] == CellKind::Number))
        && !rows.iter().any(|row| is_single_value(row));
    // Two words may be one value with its unit, such as `5 kg` under `net weight`.
    let has_separate_names =
        names.len() > 2 || names[0].eq_ignore_ascii_case("id") || kinds.iter().flatten().all(|kind| kind.is_value());
    (has_columns && has_separate_names) || header.contains("\" \"")
}

/// Returns `true` if `line` is a single value that contains spaces, such as `1 200` or a phone number.
fn is_single_value(line: &str) -> bool {
    matches!(classify_cell(line), CellKind::Number | CellKind::Date) || line.starts_with(['+', '0', '('])
}
