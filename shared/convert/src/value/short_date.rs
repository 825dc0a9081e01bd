//! Dates with a two-digit year, such as `14-Mar-24`. They are typed only by a configured format, which this suggests.

use snowchute_model::{ColumnType, Diagnostic, Hint, LocaleFormat};

use super::cell::Cell;
use super::parser::ValueParser;
use super::strftime;
use super::strftime::parse_with_year_digits;

/// The candidates for the date. Where several match, the first is suggested.
const DATE_FORMATS: [&str; 11] = [
    "%d-%b-%y",
    "%d %b %y",
    "%d/%b/%y",
    "%d%b%y",
    "%d %B %y",
    "%b %d, %y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%m-%d-%y",
    "%d-%m-%y",
];
const TIME_FORMATS: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];
const MAX_TEXT_BYTES: usize = 40;

/// The formats that match every value so far, with one bit for each pair of a date format and a time format.
#[derive(Clone, Copy, Debug)]
pub struct ShortDateFormats(u64);

impl Default for ShortDateFormats {
    fn default() -> Self {
        Self((1 << (DATE_FORMATS.len() * TIME_FORMATS.len())) - 1)
    }
}

impl ShortDateFormats {
    /// Keeps the formats that match `text`.
    pub fn observe_text(&mut self, text: &[u8]) {
        // `1.2.24` is more likely a version.
        let is_version = text.contains(&b'.') && text.len() < "01.02.24".len();
        if is_version || text.len() > MAX_TEXT_BYTES {
            self.0 = 0;
        }
        for (bit, _, format) in self.list_formats() {
            if strftime::parse_with_format(text.trim_ascii(), &format).is_none() {
                self.0 &= !bit;
            }
        }
    }

    pub fn intersect_formats(&mut self, other: Self) {
        self.0 &= other.0;
    }

    /// Explains why values such as `examples` remain text, or returns `None` if no format matches them all. There is a
    /// hint only if the values determine the date order.
    pub fn build_diagnostic(self, examples: &str) -> Option<Diagnostic> {
        let formats: Vec<_> = self.list_formats().collect();
        let (_, option, format) = formats.first()?;
        let message = format!("dates like {examples} have no century; set `{option}`");
        Some(match formats.iter().find(|(.., other)| other[..2] != format[..2]) {
            Some((.., other)) => format!("{message} to \"{format}\" or \"{other}\"").into(),
            None => Diagnostic::new(format!("{message} to \"{format}\""), [Hint::set_option(option, format.as_str())]),
        })
    }

    /// Returns the bit, the option name and the format string of each remaining format.
    fn list_formats(self) -> impl Iterator<Item = (u64, &'static str, String)> {
        let pairs = TIME_FORMATS.into_iter().flat_map(|time| DATE_FORMATS.map(|date| (date, time)));
        pairs.zip((0..).map(|index| 1 << index)).filter(move |(_, bit)| self.0 & bit != 0).map(|((date, time), bit)| {
            (bit, if time.is_empty() { "date_format" } else { "timestamp_format" }, [date, time].concat())
        })
    }
}

/// Returns an error if `cell` matches a configured format except that its year has two digits.
pub fn check_century(cell: Cell, parser: ValueParser) -> Option<Diagnostic> {
    let (Cell::Untyped(text) | Cell::String(text)) = cell else { return None };
    let formats =
        [("date_format", &parser.options.date_format), ("timestamp_format", &parser.options.timestamp_format)];
    let (option, format) = formats.into_iter().find_map(|(option, format)| {
        let format = format.as_deref()?;
        parse_with_year_digits(text.trim_ascii(), format, 2).map(|_| (option, format))
    })?;
    // `%y` parses it, or it is a number, as `240402` is under `%Y%m%d`.
    if LocaleFormat::BOTH.into_iter().any(|locale_format| parser.parse_cell(cell, locale_format, None).is_some()) {
        return None;
    }
    let corrected = format.replace("%F", "%Y-%m-%d").replace("%Y", "%y");
    let message = format!(
        "the year has two digits, but `{option}` is \"{format}\", which requires four; set it to \"{corrected}\", or \
         declare the column as text in `columns`"
    );
    Some(Diagnostic::new(message, [Hint::set_option(option, corrected.as_str()), Hint::declare_type(ColumnType::TEXT)]))
}
