//! Explains why a column was inferred as text when the user would expect a number or a date.

use snowchute_model::{ColumnType, Diagnostic, Hint, LocaleFormat, format_excerpt};

use crate::value::short_date::ShortDateFormats;
use crate::value::{Cell, Value, ValueParser, fast_decimal, guess_value, number};

/// Recording stops once a batch has had this many unparsed cells in the column.
const MAX_UNPARSED_CELLS: u64 = 100;
const MAX_EXAMPLES: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct TextDiagnostics {
    parsed_count: u64,
    unparsed_count: u64,
    /// Unparsed cells that are a number with a unit, such as `$5` or `12 kg`.
    unit_count: u64,
    /// Unparsed cells that a declared number type accepts, such as `$5` or `(7.25)`.
    accounting_count: u64,
    /// The formats with a two-digit year that match every unparsed cell.
    short_date_formats: ShortDateFormats,
    /// Unparsed cells that are numbers, but that the file stores as strings.
    quoted_number_count: u64,
    /// A number with a leading zero shows that the column holds codes.
    has_codes: bool,
    examples: Vec<Vec<u8>>,
    /// Whether blank cells were encoded as nulls, which is incorrect if the column's final type is text.
    pub has_blank_nulls: bool,
}

impl TextDiagnostics {
    #[inline]
    pub fn is_recording(&self) -> bool {
        !self.has_codes && self.unparsed_count < MAX_UNPARSED_CELLS
    }

    pub fn record_cell(&mut self, cell: Cell, parser: ValueParser) {
        let separator = parser.get_decimal_separator(LocaleFormat::BOTH[0]);
        let is_small_decimal =
            matches!(cell, Cell::Untyped(text) if fast_decimal::parse_small_decimal(text, separator).is_some());
        if is_small_decimal
            || LocaleFormat::BOTH
                .into_iter()
                .any(|locale_format| parser.parse_cell(cell, locale_format, None).is_some())
        {
            self.parsed_count += 1;
            return;
        }
        let (Cell::Untyped(text) | Cell::String(text) | Cell::Text(text) | Cell::Number(text)) = cell else { return };
        if matches!(cell, Cell::Untyped(_)) && text.trim_ascii().is_empty() {
            return;
        }
        self.has_codes |= text.first() == Some(&b'0') && text.iter().all(u8::is_ascii_digit);
        self.unparsed_count += 1;
        self.short_date_formats.observe_text(if matches!(cell, Cell::Text(_)) { &[] } else { text });
        // No option parses a string from a fully typed format.
        if !matches!(cell, Cell::Text(_)) {
            self.unit_count += u64::from(has_unit(text));
            self.accounting_count += u64::from(number::is_accounting_number(text));
            self.quoted_number_count +=
                u64::from(matches!(cell, Cell::String(_)) && matches!(guess_value(text), Some(Value::Number(_))));
        }
        self.add_example(text);
    }

    fn add_example(&mut self, text: &[u8]) {
        let prefix = &text[..text.len().min(400)];
        if self.examples.len() < MAX_EXAMPLES && !self.examples.iter().any(|example| example == prefix) {
            self.examples.push(prefix.to_vec());
        }
    }

    pub fn merge_diagnostics(&mut self, other: &Self) {
        self.parsed_count += other.parsed_count;
        self.unparsed_count += other.unparsed_count;
        self.unit_count += other.unit_count;
        self.accounting_count += other.accounting_count;
        self.short_date_formats.intersect_formats(other.short_date_formats);
        self.quoted_number_count += other.quoted_number_count;
        self.has_codes |= other.has_codes;
        self.has_blank_nulls |= other.has_blank_nulls;
        other.examples.iter().for_each(|example| self.add_example(example));
    }

    /// Returns the explanation for a column of codes. Text is the correct type for them, so a load adds no note.
    pub fn explain_codes(&self) -> Option<String> {
        self.has_codes.then(|| "some values start with a zero, which a number would lose".to_owned())
    }

    /// Returns whether every cell parsed as some type.
    pub fn has_only_typed_cells(&self) -> bool {
        self.parsed_count > 0 && self.unparsed_count == 0
    }

    pub fn build_diagnostic(&self) -> Option<Diagnostic> {
        let examples = self.examples.iter().map(|example| format_excerpt(example)).collect::<Vec<_>>().join(", ");
        let as_decimal = [Hint::declare_type(ColumnType::from_decimal_scale(9))];
        Some(match (self.parsed_count, self.unparsed_count) {
            _ if self.has_codes => return None,
            (0, 0) => return None,
            (_, 0) => "its values are of more than one kind, or do not all fit one type unchanged".into(),
            _ if let Some(diagnostic) = self.short_date_formats.build_diagnostic(&examples) => diagnostic,
            (_, unparsed_count) if self.quoted_number_count == unparsed_count => Diagnostic::new(
                format!("numbers like {examples} are stored as text; to read them, give it a type in `columns`"),
                as_decimal,
            ),
            (_, unparsed_count) if self.accounting_count == unparsed_count => Diagnostic::new(
                format!(
                    "numbers like {examples} have a currency symbol or an accounting sign; to read them, declare the \
                     column as decimal in `columns`"
                ),
                as_decimal,
            ),
            (_, unparsed_count) if self.unit_count == unparsed_count => {
                format!("numbers like {examples} have a unit or sign beside them").into()
            }
            (parsed_count @ 1.., unparsed_count)
                if unparsed_count * 4 <= parsed_count || self.examples.len() < MAX_EXAMPLES =>
            {
                Diagnostic::new(
                    format!(
                        "only cells like {examples} keep it from having a type; if they mean null, set `null_values`"
                    ),
                    self.examples.iter().filter_map(|example| suggest_null_value(example)),
                )
            }
            _ => return None,
        })
    }
}

fn has_unit(text: &[u8]) -> bool {
    let Some(text) = str::from_utf8(text).ok().filter(|text| text.len() < 40) else { return false };
    let is_symbol = |c: char| "$€£¥₹%() ".contains(c);
    let before_word =
        text.rsplit_once(' ').filter(|(_, word)| word.len() <= 3 && word.chars().all(char::is_alphabetic));
    let number = before_word.map_or(text, |(number, _)| number).trim_matches(is_symbol).trim_end_matches('-');
    number.len() < text.trim().len() && crate::value::is_typed_text(number.as_bytes())
}

/// Common representations of null, in lower case.
const NULL_MARKERS: [&str; 16] =
    ["n/a", "na", "n.a.", "#n/a", "null", "(null)", "none", "nil", "nan", "nat", "\\n", "-", "--", "?", ".", "missing"];

pub(super) fn suggest_null_value(text: &[u8]) -> Option<Hint> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)).then(|| Hint::AddNullValue(text.to_owned()))
}
