//! Detects rows that misplaced quotes have merged or shifted, and builds diagnostics for rows of the wrong width.

use snowchute_model::{Diagnostic, Hint};

use super::dialect::Dialect;
use super::tokenizer::{CsvSymbols, Field, NO_SYMBOL, TokenizedRows};
use crate::read::grid::{CellKind, classify_cell};
use crate::read::sample_row::SampleRow;

/// Splits `text` with `symbols`, and returns the cells of each non-blank row.
fn split_rows(text: &[u8], symbols: &CsvSymbols) -> Vec<SampleRow> {
    let tokens = TokenizedRows::new(text, symbols, true);
    let rows = tokens.rows.iter().filter(|&&row| !tokens.is_blank(text, row));
    rows.map(|&row| tokens.decode_row(text, row, symbols)).collect()
}

/// Returns `true` if each line of the multiline row `text` is a complete row when quotes are treated as literal text.
pub fn are_merged_rows(text: &[u8], dialect: &Dialect) -> bool {
    let delimiter = &dialect.symbols.delimiter;
    let has_full_width = |line: &[u8]| memchr::memmem::find_iter(line, delimiter).count() + 1 == dialect.width;
    let Some(last_line_end) = memchr::memrchr2(b'\n', b'\r', text) else { return false };
    if dialect.is_quote_configured || dialect.width < 2 || !has_full_width(&text[last_line_end..]) {
        return false;
    }
    let profile = &dialect.profile;
    // Commas are common in text, so only typed columns can show that each line is a row.
    if delimiter == b"," && profile.count_typed_columns() == 0 {
        return false;
    }
    let fits_column = |row: &SampleRow, index: usize| match classify_cell(&row[index]) {
        CellKind::Text => profile.get_dominant_kind(index).is_none(),
        _ => !profile.is_missing_cell(row, index) || profile.get_dominant_kind(index).is_none(),
    };
    let rows = split_rows(text, &CsvSymbols { quote: NO_SYMBOL, ..dialect.symbols.clone() });
    rows.iter().all(|row| row.len() == dialect.width && (0..row.len()).all(|index| fits_column(row, index)))
}

pub fn describe_merged_rows(line: u64) -> Diagnostic {
    let message = format!(
        "a quoted field on line {line} spans lines that are each a complete row; set `quote = \"\"` if quotes are \
         literal text, or `quote = '\"'` if it is one field"
    );
    Diagnostic::new(message, [Hint::set_option("quote", ""), Hint::set_option("quote", "\"")])
}

/// Returns `true` if a quote opens inside one field and closes at the end of a later one, as in `6"A, B"`. The
/// delimiter before the quote is then missing, and the quoted delimiter shifts the cells. Inch marks follow digits, and
/// do not match.
pub fn has_shifted_cells<'a>(fields: impl Iterator<Item = Field<'a>>, quote: u8) -> bool {
    let mut is_open = false;
    for field in fields {
        let Field::Unquoted(text) = field else { continue };
        let Some(position) = memchr::memchr(quote, text).filter(|_| memchr::memchr_iter(quote, text).count() == 1)
        else {
            continue;
        };
        match text.get(position + 1) {
            None if is_open && (text[0] == b' ' || !text[..position].last().is_some_and(u8::is_ascii_digit)) => {
                return true;
            }
            next => is_open = next.is_some_and(|next| !next.is_ascii_whitespace()),
        }
    }
    false
}

pub const SHIFTED_CELLS_REASON: &str = "a quote opens inside a field and closes in a later one, so a \
    delimiter is missing and the cells are shifted (set `quote = \"\"` if quotes are literal text)";

/// Returns the option changes that may parse the quotes in `text` correctly.
pub fn list_quote_hints(text: &[u8], dialect: &Dialect, may_disable_quotes: bool) -> Vec<Hint> {
    let has_backslash = memchr::memmem::find(text, &[b'\\', dialect.symbols.quote]).is_some();
    let escape = (has_backslash && dialect.symbols.escape == NO_SYMBOL).then(|| Hint::set_option("escape", "\\"));
    let no_quote = (may_disable_quotes && !dialect.has_quoted_fields).then(|| Hint::set_option("quote", ""));
    escape.into_iter().chain(no_quote).collect()
}

pub fn describe_unexpected_quote(field: &[u8], dialect: &Dialect) -> Diagnostic {
    let message = "text follows a closing quote (set `escape` if quotes are written `\\\"`, or \
                   `quote = \"\"` if none is special)";
    Diagnostic::new(message, list_quote_hints(field, dialect, true))
}

/// Builds the diagnostic for `text`, a row of `width` fields. `footer_row_count` is the length of the suspected footer
/// that contains the row.
pub fn describe_wrong_width(
    text: &[u8],
    width: usize,
    footer_row_count: Option<usize>,
    dialect: &Dialect,
) -> Diagnostic {
    let (symbols, expected_width) = (&dialect.symbols, dialect.header_width);
    let is_valid_row = |row: &SampleRow| dialect.is_valid_width(row.len()) && !dialect.profile.has_type_mismatch(row);
    let is_valid_with = |symbols: CsvSymbols| matches!(&split_rows(text, &symbols)[..], [row] if is_valid_row(row));
    let (fix, hint) = match footer_row_count {
        Some(row_count) => (
            format!("set `skip_footer = {row_count}` if it is a footer"),
            Some(Hint::set_option("skip_footer", row_count)),
        ),
        None if text.starts_with(b"#") && !dialect.has_hash_values && width < expected_width => {
            ("set `comment = \"#\"` if it is a comment".to_owned(), Some(Hint::set_option("comment", "#")))
        }
        None if text.contains(&b'\'')
            && !dialect.has_quoted_fields
            && is_valid_with(CsvSymbols { quote: b'\'', ..symbols.clone() }) =>
        {
            ("set `quote = \"'\"` if fields are in single quotes".to_owned(), Some(Hint::set_option("quote", "'")))
        }
        None if text.contains(&b'\\') && is_valid_with(CsvSymbols { escape: b'\\', ..symbols.clone() }) => (
            "set `escape` if a backslash escapes the next character".to_owned(),
            Some(Hint::set_option("escape", "\\")),
        ),
        None if expected_width == 1 => {
            ("set `skip_rows` if the first line is a title, or `delimiter`".to_owned(), None)
        }
        // Extra fields usually come from an unquoted delimiter, so `ragged_rows` would shift the cells after it.
        None if width > expected_width => (
            "quote any value that contains the delimiter; if the header lacks a name, set `header` to all the names \
             and `skip_rows` past it"
                .to_owned(),
            None,
        ),
        None => {
            let is_shifted = split_rows(text, symbols).iter().any(|row| dialect.profile.has_kind_mismatch(row));
            let hint = (!is_shifted).then(|| Hint::set_option("ragged_rows", true));
            (
                "set `ragged_rows` if the missing fields are the last ones, or `skip_footer` if it is a footer"
                    .to_owned(),
                hint,
            )
        }
    };
    Diagnostic::new(format!("the row has {width} field(s) and the header has {expected_width} ({fix})"), hint)
}
