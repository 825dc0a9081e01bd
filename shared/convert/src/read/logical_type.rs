//! The logical types that Parquet and Avro share, which define how a stored integer or byte string is interpreted.

use std::io::Write;

use encoding_rs::Encoding;
use snowchute_model::SourceField;
use snowchute_model::row_data::mark_row_data;

use super::batch_builder::BatchBuilder;
use crate::batch::InputFile;
use crate::limits;
use crate::value::json::validate_json;
use crate::value::timestamp::{DAY_SECS, SECOND_NANOS};
use crate::value::{Cell, Number, Timestamp, Value};

/// The reason why a value makes its row invalid.
pub type CellError = String;

/// A longer decimal is treated as corrupt. The widest decimal type in common use has 32 bytes.
const MAX_DECIMAL_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogicalType {
    /// A signed integer, float or boolean with no annotation.
    Unannotated,
    Unsigned,
    Decimal {
        scale: i16,
    },
    Date,
    Time {
        ticks_per_second: i64,
    },
    Timestamp {
        ticks_per_second: i64,
        is_zoned: bool,
    },
    Text,
    /// Text written by this crate, which needs no validation.
    ValidatedText,
    Json,
    Uuid,
    HalfFloat,
    /// Months, days and milliseconds.
    Interval,
    /// Bytes with no annotation. They are decoded as text if `encoding` is set, and formatted as hex otherwise.
    Binary(Option<&'static Encoding>),
}

impl LogicalType {
    #[inline(always)]
    pub fn decode_integer(self, integer: i64) -> Result<Cell<'static>, CellError> {
        Ok(Cell::Value(match self {
            Self::Unsigned => Value::Number(Number { mantissa: integer.cast_unsigned().into(), scale: 0 }),
            Self::Decimal { scale } => Value::Number(Number { mantissa: integer.into(), scale }),
            Self::Date => Value::Date(
                integer.try_into().map_err(|_| format!("{} is not a date", mark_row_data(&integer.to_string())))?,
            ),
            Self::Time { ticks_per_second } if (0..DAY_SECS * ticks_per_second).contains(&integer) => {
                Value::Time(integer * (SECOND_NANOS / ticks_per_second))
            }
            Self::Time { ticks_per_second } if integer == DAY_SECS * ticks_per_second => {
                return Ok(Cell::Text(b"24:00:00"));
            }
            Self::Time { .. } => return Err(format!("{} is not a time of day", mark_row_data(&integer.to_string()))),
            Self::Timestamp { ticks_per_second, is_zoned } => {
                Value::Timestamp(Timestamp::from_ticks(integer, ticks_per_second, is_zoned))
            }
            _ => Value::Number(Number { mantissa: integer.into(), scale: 0 }),
        }))
    }

    #[inline(always)]
    pub fn decode_bytes<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Cell<'a>, CellError> {
        match self {
            Self::ValidatedText => Ok(Cell::Text(bytes)),
            Self::Text if bytes.len() <= limits::MAX_RECORD_BYTES && bytes.is_ascii() => Ok(Cell::Text(bytes)),
            _ => self.decode_bytes_slow(bytes, scratch),
        }
    }

    fn decode_bytes_slow<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Cell<'a>, CellError> {
        scratch.clear();
        check_length(bytes)?;
        match (self, bytes.len()) {
            (Self::Text | Self::Json, _) if str::from_utf8(bytes).is_err() => {
                return Err("the file's schema declares this value as text, but it is not UTF-8".to_owned());
            }
            (Self::Text, _) => return Ok(Cell::Text(bytes)),
            (Self::Json, _) => return validate_json(bytes),
            (Self::Decimal { scale }, _) => return decode_decimal(bytes, scale, scratch),
            (Self::HalfFloat, 2) => return Ok(convert_f32(half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f32())),
            (Self::Uuid, 16) => {
                for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    scratch.extend((group.start > 0).then_some(b'-'));
                    write_hex(&bytes[group], scratch);
                }
            }
            (Self::Interval, 12) => {
                let [months, days, millis] = [0, 1, 2].map(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
                drop(write!(scratch, "P{months}M{days}DT{}.{:03}S", millis / 1_000, millis % 1_000));
            }
            (Self::Binary(Some(encoding)), _) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
                let format_encoding_error =
                    || format!("these bytes are not {} text; without `encoding` they load as hex", encoding.name());
                scratch.extend(text.ok_or_else(format_encoding_error)?.as_bytes());
            }
            _ => write_hex(bytes, scratch),
        }
        check_length(scratch).map(|()| Cell::Text(scratch))
    }
}

/// Converts `float` through its shortest round-trip decimal, so that it loads as 1.1 and not as 1.100000023841858.
pub fn convert_f32(float: f32) -> Cell<'static> {
    Cell::Value(Value::Float(zmij::Buffer::new().format(float).parse().unwrap_or(float.into())))
}

/// Decodes `bytes` as a big-endian two's complement integer with `scale` fraction digits.
fn decode_decimal<'a>(bytes: &[u8], scale: i16, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>, CellError> {
    let is_negative = bytes.first().is_some_and(|first| first & 0x80 != 0);
    let sign = if is_negative { 0xFF } else { 0 };
    let (high, low) = bytes.split_at(bytes.len().saturating_sub(16));
    let mut padded = [sign; 16];
    padded[16 - low.len()..].copy_from_slice(low);
    let mantissa = i128::from_be_bytes(padded);
    if high.iter().all(|&byte| byte == sign) && (mantissa < 0) == is_negative {
        return Ok(Cell::Value(Value::Number(Number { mantissa, scale })));
    }
    if bytes.len() > MAX_DECIMAL_BYTES {
        return Err(format!("a decimal of {} bytes is too long to read", bytes.len()));
    }
    // The value exceeds `i128`, so compute its decimal digits, least significant first. A negative value is inverted
    // and then incremented.
    let steps = bytes.iter().map(|byte| (256, u32::from(byte ^ sign))).chain([(1, u32::from(is_negative))]);
    for (factor, mut carry) in steps {
        scratch.resize(bytes.len() * 3 + scale.max(0) as usize, 0);
        for digit in scratch.iter_mut() {
            carry += u32::from(*digit) * factor;
            (*digit, carry) = ((carry % 10) as u8, carry / 10);
        }
    }
    let scale = scale.max(0) as usize;
    scratch.truncate(scratch.iter().rposition(|&digit| digit > 0).unwrap_or(0).max(scale) + 1);
    scratch.iter_mut().for_each(|digit| *digit += b'0');
    if scale > 0 {
        scratch.insert(scale, b'.');
    }
    scratch.extend(is_negative.then_some(b'-'));
    scratch.reverse();
    Ok(Cell::Number(scratch))
}

fn write_hex(bytes: &[u8], output: &mut Vec<u8>) {
    let to_hex_digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    output.extend(bytes.iter().flat_map(|byte| [to_hex_digit(byte >> 4), to_hex_digit(byte & 15)]));
}

/// Notes that the binary `columns` are loaded as hex, unless `encoding` is set.
pub fn add_binary_columns_note(mut columns: Vec<&str>, file: &InputFile, builder: &mut BatchBuilder) {
    columns.dedup();
    if !columns.is_empty() && builder.options.encoding.is_none() {
        let columns = columns[..columns.len().min(20)].join(", ");
        builder.add_note(
            file,
            format_args!("binary values in {columns} are loaded as hex; if they are text, set `encoding`"),
        );
    }
}

/// Validates the JSON that a reader serialized for a nested value. A map can contain duplicate keys, which is an error.
pub fn validate_nested_value(json: &[u8]) -> Result<Cell<'_>, CellError> {
    check_length(json)?;
    validate_json(json)
}

fn check_length(value: &[u8]) -> Result<(), CellError> {
    match value.len() {
        ..=limits::MAX_RECORD_BYTES => Ok(()),
        _ => Err(format!("this value is longer than the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20)),
    }
}

/// Formats a row as JSON for the report on invalid rows. `write_cell` appends the value at a column index.
pub fn format_row_json(keys: &[SourceField], mut write_cell: impl FnMut(usize, &mut Vec<u8>)) -> String {
    let mut json = vec![b'{'];
    for (index, key) in keys.iter().enumerate() {
        write_key(key.text.as_bytes(), index == 0, &mut json);
        write_cell(index, &mut json);
    }
    json.push(b'}');
    String::from_utf8_lossy(&json).into_owned()
}

/// Appends the key of a JSON object field and its colon, preceded by a comma unless `is_first`.
pub fn write_key(key: &[u8], is_first: bool, output: &mut Vec<u8>) {
    output.extend((!is_first).then_some(b','));
    Cell::Text(key).write_json(output);
    output.push(b':');
}

/// Appends `cell` as JSON. For an error, appends `null` and stores the reason in `first_error` if that is empty.
pub fn write_item(cell: Result<Cell, CellError>, first_error: &mut Option<CellError>, output: &mut Vec<u8>) {
    cell.map_err(|reason| first_error.get_or_insert(reason)).unwrap_or(Cell::Null).write_json(output);
}
