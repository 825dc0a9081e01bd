//! Reads staged Parquet back with the `parquet` crate's own row reader.

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use snowchute_model::{MemoryOutput, OutputKind};

use crate::value::{Timestamp, Value};

pub struct LoadedRows(Vec<Row>);

impl LoadedRows {
    /// Returns the values of the column `name` as text, or nulls if there is no such column.
    pub fn get_column(&self, name: &str) -> Vec<Option<String>> {
        let format_cell = |row: &Row| match row.get_column_iter().find(|(column_name, _)| *column_name == name)?.1 {
            Field::Null => None,
            Field::Str(text) => Some(text.clone()),
            Field::Date(days) => Some(Value::Date(*days).to_string()),
            Field::TimestampMicros(micros) => {
                Some(Value::Timestamp(Timestamp::from_ticks(*micros, 1_000_000, false)).to_string())
            }
            other => Some(other.to_string()),
        };
        self.0.iter().map(format_cell).collect()
    }
}

/// The decoded output of one conversion.
pub struct StagedOutput {
    pub rows: LoadedRows,
    pub rejected_rows: LoadedRows,
    pub discard_count: u32,
}

impl From<MemoryOutput> for StagedOutput {
    fn from(output: MemoryOutput) -> Self {
        let (discard_count, mut rows, mut rejected_rows) = (output.get_discard_count(), Vec::new(), Vec::new());
        for (kind, bytes) in output.into_files() {
            let file = SerializedFileReader::new(Bytes::from(bytes)).unwrap();
            let destination = if kind == OutputKind::Rows { &mut rows } else { &mut rejected_rows };
            destination.extend(file.get_row_iter(None).unwrap().map(Result::unwrap));
        }
        Self { rows: LoadedRows(rows), rejected_rows: LoadedRows(rejected_rows), discard_count }
    }
}
