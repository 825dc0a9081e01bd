//! The decoded levels and values of consecutive rows of one leaf column.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use crate::read::logical_type::{self, CellError, LogicalType};
use crate::value::timestamp::{DAY_SECS, SECOND_NANOS};
use crate::value::{Cell, Timestamp, Value};

const UNIX_EPOCH_JULIAN_DAY: i64 = 2_440_588;
/// The estimated memory of a value in this buffer and in its output column, excluding any text.
const VALUE_BYTES: usize = 16;
const TEXT_VALUE_BYTES: usize = size_of::<ByteArray>() + 4;
/// The allowance in those estimates for a value's text and its keys in JSON.
const TYPICAL_JSON_BYTES: usize = 64;

enum LeafValues {
    Boolean(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    /// Slices of a page, so that dictionary strings are not copied.
    Bytes(Vec<ByteArray>),
}

pub struct LeafColumn {
    logical_type: LogicalType,
    /// The definition level of a value that is not null.
    max_definition_level: i16,
    /// The additional memory of each level, for long keys or the zeros of a decimal.
    extra_bytes: usize,
    /// The definition and repetition levels. Each is empty if all its levels are 0.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    values: LeafValues,
}

/// A position in a leaf column. A null has a level but no value.
#[derive(Clone, Copy, Default)]
pub struct LeafCursor {
    level_index: usize,
    value_index: usize,
}

impl LeafColumn {
    pub fn read_rows(
        reader: &mut ColumnReader,
        column: &ColumnDescriptor,
        logical_type: LogicalType,
        row_count: usize,
    ) -> Result<Self> {
        let mut levels = [Vec::new(), Vec::new()];
        let values = match reader {
            ColumnReader::BoolColumnReader(reader) => LeafValues::Boolean(read_values(reader, row_count, &mut levels)?),
            ColumnReader::Int32ColumnReader(reader) => LeafValues::Int32(read_values(reader, row_count, &mut levels)?),
            ColumnReader::Int64ColumnReader(reader) => LeafValues::Int64(read_values(reader, row_count, &mut levels)?),
            ColumnReader::Int96ColumnReader(reader) => LeafValues::Int96(read_values(reader, row_count, &mut levels)?),
            ColumnReader::FloatColumnReader(reader) => LeafValues::Float(read_values(reader, row_count, &mut levels)?),
            ColumnReader::DoubleColumnReader(reader) => {
                LeafValues::Double(read_values(reader, row_count, &mut levels)?)
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                LeafValues::Bytes(read_values(reader, row_count, &mut levels)?)
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => LeafValues::Bytes(
                read_values(reader, row_count, &mut levels)?.into_iter().map(ByteArray::from).collect(),
            ),
        };
        let [definitions, repetitions] = levels;
        let key_bytes: usize = column.path().parts().iter().skip(1).map(String::len).sum();
        let zero_count =
            if let LogicalType::Decimal { scale } = logical_type { scale.unsigned_abs().into() } else { 0 };
        let extra_bytes = 2 * (key_bytes + zero_count).saturating_sub(TYPICAL_JSON_BYTES);
        Ok(Self {
            logical_type,
            max_definition_level: column.max_def_level(),
            extra_bytes,
            definitions,
            repetitions,
            values,
        })
    }

    #[inline(always)]
    pub fn get_definition_level(&self, cursor: LeafCursor) -> i16 {
        self.definitions.get(cursor.level_index).copied().unwrap_or(0)
    }

    /// Returns the repetition level at `cursor`, which is 0 at the start of a row and at the end of the leaf.
    pub fn get_repetition_level(&self, cursor: LeafCursor) -> i16 {
        self.repetitions.get(cursor.level_index).copied().unwrap_or(0)
    }

    /// Advances `cursor` by one level, and returns the index of its value unless it is null.
    #[inline(always)]
    pub fn advance_cursor(&self, cursor: &mut LeafCursor) -> Option<usize> {
        let is_present = self.get_definition_level(*cursor) == self.max_definition_level;
        cursor.level_index += 1;
        cursor.value_index += usize::from(is_present);
        is_present.then(|| cursor.value_index - 1)
    }

    pub fn skip_rows(&self, cursor: &mut LeafCursor, row_count: usize) {
        for _ in 0..row_count {
            self.advance_cursor(cursor);
            while self.get_repetition_level(*cursor) > 0 {
                self.advance_cursor(cursor);
            }
        }
    }

    /// Estimates the memory of the range from `start` to `end`, or to the end of the leaf if `end` is `None`.
    pub fn estimate_memory_bytes(&self, start: LeafCursor, end: Option<LeafCursor>) -> usize {
        let count_levels = |value_count: usize| {
            end.map_or(self.definitions.len().max(value_count), |end| end.level_index) - start.level_index
        };
        let (value_bytes, text_bytes) = (VALUE_BYTES + self.extra_bytes, TEXT_VALUE_BYTES + self.extra_bytes);
        match &self.values {
            LeafValues::Boolean(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Int32(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Int64(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Int96(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Float(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Double(values) => count_levels(values.len()) * value_bytes,
            LeafValues::Bytes(values) => {
                let strings =
                    values.get(start.value_index..end.map_or(values.len(), |end| end.value_index)).unwrap_or_default();
                count_levels(values.len()) * text_bytes + strings.iter().map(ByteArray::len).sum::<usize>() * 2
            }
        }
    }

    /// Advances `cursor` by one level, and returns its cell.
    #[inline(always)]
    pub fn read_next_cell<'a>(
        &'a self,
        cursor: &mut LeafCursor,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Cell<'a>, CellError> {
        let Some(index) = self.advance_cursor(cursor) else { return Ok(Cell::Null) };
        let cell = match &self.values {
            LeafValues::Boolean(values) => values.get(index).map(|&value| Ok(Cell::Value(Value::Boolean(value)))),
            LeafValues::Int32(values) => values.get(index).map(|&integer| match self.logical_type {
                LogicalType::Unsigned => self.logical_type.decode_integer(integer.cast_unsigned().into()),
                logical_type => logical_type.decode_integer(integer.into()),
            }),
            LeafValues::Int64(values) => values.get(index).map(|&integer| self.logical_type.decode_integer(integer)),
            LeafValues::Int96(values) => {
                values.get(index).map(|time| Ok(Cell::Value(Value::Timestamp(decode_int96(time)))))
            }
            LeafValues::Float(values) => values.get(index).map(|&float| Ok(logical_type::convert_f32(float))),
            LeafValues::Double(values) => values.get(index).map(|&float| Ok(Cell::Value(Value::Float(float)))),
            LeafValues::Bytes(values) => {
                values.get(index).map(|bytes| self.logical_type.decode_bytes(bytes.data(), scratch))
            }
        };
        cell.unwrap_or_else(|| {
            Err("the file is corrupt: the levels and values of this column are inconsistent".to_owned())
        })
    }
}

fn read_values<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    row_count: usize,
    levels: &mut [Vec<i16>; 2],
) -> Result<Vec<T::T>> {
    let (mut values, [definitions, repetitions]) = (Vec::new(), levels);
    match reader.read_records(row_count, Some(definitions), Some(repetitions), &mut values)? {
        (read_count, ..) if read_count == row_count => Ok(values),
        _ => Err(ParquetError::General("a column has fewer rows than its row group".to_owned())),
    }
}

/// Decodes nanoseconds and a Julian day. The format does not specify a time zone, so the result has none.
fn decode_int96(time: &Int96) -> Timestamp {
    let (words, day_micros) = (time.data(), DAY_SECS * 1_000_000);
    let nanos = (u64::from(words[1]) << 32 | u64::from(words[0])).cast_signed();
    let days = i64::from(words[2].cast_signed()) - UNIX_EPOCH_JULIAN_DAY;
    if days < -UNIX_EPOCH_JULIAN_DAY {
        // Spark's addition overflows near the end of its microsecond range, and wrapping arithmetic reverses that.
        return Timestamp::from_ticks(days.wrapping_mul(day_micros).wrapping_add(nanos / 1_000), 1_000_000, false);
    }
    let time_of_day = Timestamp::from_ticks(nanos, SECOND_NANOS, false);
    Timestamp { secs: time_of_day.secs + days * DAY_SECS, ..time_of_day }
}
