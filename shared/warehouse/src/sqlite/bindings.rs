//! Converts staged rows to SQLite parameter bindings.

use std::io;
use std::ops::Range;

use rusqlite::Statement;
use rusqlite::types::ValueRef;
use snowchute_convert::StagedRows;
use snowchute_convert::value::{Cell, Value};
use snowchute_model::ColumnType;

#[derive(Clone)]
enum Binding {
    /// The value equals the previous row's, so the parameter is not bound again.
    Unchanged,
    Null,
    Integer(i64),
    Real(f64),
    /// The byte range of a string in [`Bindings::bytes`].
    Text(Range<u32>),
    /// The byte range of a blob in [`Bindings::bytes`].
    Blob(Range<u32>),
}

pub struct Bindings {
    /// The bindings in row-major order.
    cells: Vec<Binding>,
    column_count: usize,
    bytes: Vec<u8>,
}

impl Bindings {
    /// Reads the next `row_count` rows. `columns` has each parameter's column index in the file, and its column type.
    pub fn read_rows(
        rows: &mut StagedRows,
        row_count: usize,
        columns: &[(Option<usize>, ColumnType)],
    ) -> io::Result<Self> {
        let (column_count, mut bytes) = (columns.len(), Vec::new());
        let mut cells = vec![Binding::Unchanged; row_count * column_count];
        for (parameter, &(column_index, column_type)) in columns.iter().enumerate() {
            let Some(column_index) = column_index else {
                cells[parameter] = Binding::Null;
                continue;
            };
            let (mut cell_index, mut last_value, mut last_text) = (parameter, None, None::<Range<usize>>);
            rows.read_cells(column_index, row_count, |cell| {
                let start = bytes.len();
                match cell {
                    // Floats are always bound again, because -0 equals 0.
                    Cell::Value(value) if last_value == Some(value) && !matches!(value, Value::Float(_)) => {}
                    Cell::Value(value) => {
                        (cells[cell_index], last_value) = (encode_value(value, &mut bytes), Some(value))
                    }
                    Cell::Text(text) if last_text.clone().is_some_and(|last| bytes[last] == *text) => {}
                    Cell::Text(text) => {
                        bytes.extend_from_slice(text);
                        let bind = if needs_blob_binding(text, column_type) { Binding::Blob } else { Binding::Text };
                        (cells[cell_index], last_text) =
                            (bind(start as u32..bytes.len() as u32), Some(start..bytes.len()));
                    }
                    _ => (cells[cell_index], last_value, last_text) = (Binding::Null, None, None),
                }
                cell_index += column_count;
            })?;
        }
        Ok(Self { cells, column_count, bytes })
    }

    pub fn insert_rows(&self, insert: &mut Statement) -> rusqlite::Result<()> {
        let get_bytes = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        for row in self.cells.chunks(self.column_count) {
            for (parameter, cell) in (1..).zip(row) {
                let value = match cell {
                    Binding::Unchanged => continue,
                    Binding::Null => ValueRef::Null,
                    Binding::Integer(integer) => ValueRef::Integer(*integer),
                    Binding::Real(real) => ValueRef::Real(*real),
                    Binding::Text(range) => ValueRef::Text(get_bytes(range)),
                    Binding::Blob(range) => ValueRef::Blob(get_bytes(range)),
                };
                insert.raw_bind_parameter::<usize, _>(parameter, value)?;
            }
            insert.raw_execute()?;
        }
        Ok(())
    }
}

/// SQLite would round a long number in a column that the user declared as `JSON`, but it never converts a blob.
fn needs_blob_binding(text: &[u8], column_type: ColumnType) -> bool {
    column_type == ColumnType::Json && text.len() > 15 && matches!(text[0], b'-' | b'0'..=b'9')
}

/// Binds a decimal as a number if it round-trips exactly, and as text otherwise. Binds dates and times as text.
#[inline]
fn encode_value(mut value: Value, bytes: &mut Vec<u8>) -> Binding {
    match &mut value {
        Value::Boolean(boolean) => return Binding::Integer((*boolean).into()),
        // SQLite would turn a NaN into a null.
        Value::Float(float) if !float.is_nan() => return Binding::Real(*float),
        Value::Number(number) => {
            *number = number.trim_fraction_zeros();
            if let (Ok(integer), 0) = (number.mantissa.try_into(), number.scale) {
                return Binding::Integer(integer);
            } else if let Some(float) = number.to_exact_float() {
                return Binding::Real(float);
            }
        }
        _ => {}
    }
    let start = bytes.len() as u32;
    value.write_text(bytes);
    Binding::Text(start..bytes.len() as u32)
}
