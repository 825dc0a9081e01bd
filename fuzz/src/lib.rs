//! The harness of the targets that convert a complete file.
//!
//! `libfuzzer-sys` aborts in its panic hook, before unwinding, so a panic that the converter would catch is a finding.

use std::sync::Arc;

use snowchute_convert::value::Cell;
use snowchute_convert::{StagedParquet, convert_inputs};
use snowchute_model::{Error, Format, Input, MemoryOutput, Options, OutputKind};

/// Splits a fuzz input into its first byte, whose bits select options, and the file.
pub fn split_flags(input: &[u8]) -> (u8, &[u8]) {
    input.split_first().map_or((0, input), |(flags, file)| (*flags, file))
}

/// Converts `file`. Panics unless it is refused, or its staged Parquet holds the reported rows and only valid cells.
pub fn check_conversion(file: &[u8], format: Format, mut options: Options) {
    options.read.format = Some(format);
    let name = "input".to_owned();
    let input = Input { source: name.as_str().into(), name, captures: Vec::new(), blob: Arc::new(file.to_vec()) };
    let output = MemoryOutput::default();
    let summary = match convert_inputs(&[input], &options, &output) {
        Ok(summary) => summary,
        Err(Error::Output(error)) => panic!("writing to memory failed: {error}"),
        Err(_) => return,
    };
    let (mut row_count, mut rejected_count) = (0, 0);
    for (kind, bytes) in output.into_files() {
        *if kind == OutputKind::Rows { &mut row_count } else { &mut rejected_count } += check_staged_file(bytes);
    }
    assert_eq!((row_count + rejected_count, rejected_count), (summary.rows_read, summary.rows_rejected));
}

/// Decodes every cell, and returns the row count.
fn check_staged_file(bytes: Vec<u8>) -> u64 {
    let file = StagedParquet::open_blob(Arc::new(bytes)).unwrap();
    let (column_count, mut row_count) = (file.iter_column_names().count(), 0);
    for rows in file.iter_rows() {
        let mut rows = rows.unwrap();
        for index in 0..column_count {
            let check_cell = |cell: Cell| {
                if let Cell::Text(text) | Cell::Json(text) = cell {
                    str::from_utf8(text).unwrap();
                }
            };
            rows.read_cells(index, rows.row_count, check_cell).unwrap();
        }
        row_count += rows.row_count as u64;
    }
    row_count
}
