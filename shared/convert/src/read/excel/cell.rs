//! Converts spreadsheet cells to typed values.

use std::io::Write;
use std::ops::Range;

use calamine::{DataRef, ExcelDateTime, ExcelDateTimeType};

use crate::value::timestamp::DAY_SECS;
use crate::value::{Cell, Number, Timestamp, Value};

const DAY_MILLIS: i64 = DAY_SECS * 1_000;
/// The serial number of 1970-01-01 in Excel's 1900 and 1904 date systems.
const UNIX_EPOCH_SERIAL: i64 = 25_569;
const UNIX_EPOCH_SERIAL_1904: i64 = 24_107;
/// The serial number of 1900-02-29, a date that exists only in Excel.
const FICTITIOUS_LEAP_DAY_SERIAL: i64 = 60;
/// The first serial number past 9999-12-31.
const YEAR_10000_SERIAL: f64 = 2_958_466.0;
/// Integers below this magnitude are exact in an `f64`.
const EXACT_INTEGER_LIMIT: f64 = (1u64 << 53) as f64;

/// The placeholder in a row's text for a formula with no cached result. It has the form of a spreadsheet error.
pub const UNCALCULATED_TEXT: &str = "#UNCALCULATED!";
pub const UNCALCULATED_REASON: &str =
    "a formula has no saved result; open the workbook in a spreadsheet program and save it";

/// A non-empty cell. A `String` range indexes the text buffer of its chunk.
#[derive(Clone)]
pub enum SheetCell {
    Boolean(bool),
    Number(f64),
    Time(ExcelDateTime),
    String(Range<u32>),
    /// A formula with no cached result, which makes its row invalid.
    Uncalculated,
}

impl SheetCell {
    pub fn new(data: &DataRef, text: &mut Vec<u8>) -> Option<Self> {
        let start = text.len() as u32;
        match data {
            DataRef::Empty => {}
            DataRef::Bool(value) => return Some(Self::Boolean(*value)),
            DataRef::Int(integer) => return Some(Self::Number(*integer as f64)),
            DataRef::Float(float) => return Some(Self::Number(*float)),
            DataRef::DateTime(time) => return Some(Self::Time(*time)),
            DataRef::SharedString(string) => text.extend(string.as_bytes()),
            DataRef::String(string) | DataRef::DateTimeIso(string) => text.extend(string.as_bytes()),
            DataRef::DurationIso(iso) => text.extend(format_iso_duration(iso).as_ref().unwrap_or(iso).as_bytes()),
            DataRef::Error(error) => drop(write!(text, "{error}")),
        }
        (text.len() as u32 > start).then_some(Self::String(start..text.len() as u32))
    }

    #[inline]
    pub fn to_cell<'a>(&self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Cell<'a> {
        scratch.clear();
        match self {
            Self::Boolean(value) => Cell::Value(Value::Boolean(*value)),
            Self::Uncalculated => Cell::Text(UNCALCULATED_TEXT.as_bytes()),
            Self::Number(float) => convert_number(*float, scratch),
            Self::Time(time) if time.is_duration() => format_duration(time.as_f64(), scratch),
            Self::Time(time) => convert_date_time(*time, scratch),
            Self::String(range) => match &text[range.start as usize..range.end as usize] {
                blank if blank.trim_ascii_start().is_empty() => Cell::Untyped(blank),
                string => Cell::String(string),
            },
        }
    }
}

/// Formats `float` as its shortest round-trip decimal. Excel displays 15 significant digits, which hides the error in a
/// sum such as 0.1 + 0.2, so further digits are dropped if the rounded value has at most 10 digits.
fn convert_number(float: f64, output: &mut Vec<u8>) -> Cell<'_> {
    const SHORT_MANTISSA_LIMIT: u128 = 10u128.pow(10);
    if float.fract() == 0.0 && float.abs() < EXACT_INTEGER_LIMIT {
        output.extend(itoa::Buffer::new().format(float as i64).as_bytes());
        return Cell::Number(output);
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format(float);
    if !float.is_finite() {
        return Cell::Value(Value::Float(float));
    }
    let may_have_rounding_error = shortest.len() > 16 && (shortest.contains("0000") || shortest.contains("9999"));
    if may_have_rounding_error
        && float.abs() < SHORT_MANTISSA_LIMIT as f64
        && let Some(displayed) = format!("{float:.14e}").parse().ok().and_then(Number::from_float)
        && displayed.mantissa.unsigned_abs() < SHORT_MANTISSA_LIMIT
    {
        displayed.write_text(output);
    } else if shortest.contains('e') && (1e-15..1e37).contains(&float.abs()) {
        // An exponent would cause the entire column to be inferred as float.
        Number::from_float(float).inspect(|decimal| decimal.write_text(output));
    } else {
        output.extend(shortest.trim_end_matches(".0").as_bytes());
    }
    Cell::Number(output)
}

/// Converts `days` to milliseconds, which is Excel's precision. Any remainder is floating-point error.
fn convert_days_to_millis(days: f64) -> i64 {
    (days * DAY_MILLIS as f64).round() as i64
}

fn convert_date_time(time: ExcelDateTime, scratch: &mut Vec<u8>) -> Cell<'_> {
    let serial = time.as_f64();
    if !(0.0..YEAR_10000_SERIAL).contains(&serial) {
        return convert_number(serial, scratch);
    }
    let (days, time_millis) =
        (convert_days_to_millis(serial) / DAY_MILLIS, convert_days_to_millis(serial) % DAY_MILLIS);
    let is_1904_system = time == ExcelDateTime::new(serial, ExcelDateTimeType::DateTime, true);
    let days = match days {
        0 => return Cell::Value(Value::Time(time_millis * 1_000_000)),
        _ if is_1904_system => days - UNIX_EPOCH_SERIAL_1904,
        FICTITIOUS_LEAP_DAY_SERIAL => return Cell::Text(b"1900-02-29"),
        _ => days - UNIX_EPOCH_SERIAL + i64::from(days < FICTITIOUS_LEAP_DAY_SERIAL),
    };
    Cell::Value(match time_millis {
        0 => Value::Date(days as i32),
        _ => Value::Timestamp(Timestamp::from_ticks(days * DAY_MILLIS + time_millis, 1_000, false)),
    })
}

/// Formats a duration as text, such as `36:30:00`, because it may exceed one day.
fn format_duration(days: f64, output: &mut Vec<u8>) -> Cell<'_> {
    let (sign, millis) = (if days < 0.0 { "-" } else { "" }, convert_days_to_millis(days.abs()));
    let secs = millis / 1_000;
    drop(write!(output, "{sign}{:02}:{:02}:{:02}", secs / 3_600, secs / 60 % 60, secs % 60));
    if millis % 1_000 > 0 {
        drop(write!(output, ".{:03}", millis % 1_000));
    }
    Cell::Text(output)
}

/// Converts an OpenDocument duration such as `PT10H30M00S` to `10:30:00`.
fn format_iso_duration(duration: &str) -> Option<String> {
    let (hours, rest) = duration.strip_prefix("PT")?.split_once('H')?;
    let (minutes, secs) = rest.strip_suffix('S')?.split_once('M')?;
    Some(format!("{hours:0>2}:{minutes:0>2}:{secs:0>2}"))
}
