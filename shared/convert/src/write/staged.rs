//! Writes the staged files of a load, for its rows or its rejected rows, with the metadata columns.

use std::io;
use std::sync::Arc;

use snowchute_model::{ColumnType, InvalidRow, Options, Output, OutputKind, column_names};

use super::file::ParquetFileWriter;
use super::pages::{ColumnChunk, Encoder};
use super::values::Values;
use crate::schema::PhysicalType;

const SOURCE_TIME: PhysicalType = PhysicalType::Timestamp { zoned: true, nanos: false };
const METADATA: [(&str, PhysicalType); 4] = [
    (column_names::SOURCE, PhysicalType::Text),
    (column_names::SOURCE_ROW, PhysicalType::Integer),
    (column_names::SOURCE_TIME, SOURCE_TIME),
    (column_names::LOAD_ID, PhysicalType::Text),
];

/// The columns of rejected rows, which precede the metadata columns.
pub const REJECT_COLUMNS: [(&str, ColumnType); 5] = [
    ("file", ColumnType::TEXT),
    ("line", ColumnType::Integer),
    ("column_name", ColumnType::TEXT),
    ("reason", ColumnType::TEXT),
    ("raw", ColumnType::TEXT),
];

pub struct StagedWriter<'a> {
    output: &'a dyn Output,
    options: &'a Options,
    kind: OutputKind,
    columns: Vec<(String, PhysicalType)>,
    file: Option<ParquetFileWriter<'a>>,
    has_closed_file: bool,
    encoder: Encoder,
    row_numbers: Values,
}

impl<'a> StagedWriter<'a> {
    pub fn new(
        output: &'a dyn Output,
        options: &'a Options,
        kind: OutputKind,
        columns: Vec<(String, PhysicalType)>,
    ) -> Self {
        let (file, row_numbers, encoder) = (None, Values::default(), Encoder::with_match_search());
        Self { output, options, kind, columns, file, has_closed_file: false, encoder, row_numbers }
    }

    pub fn with_reject_columns(output: &'a dyn Output, options: &'a Options) -> Self {
        let to_physical_type =
            |column_type| if column_type == ColumnType::Integer { PhysicalType::Integer } else { PhysicalType::Text };
        let columns = REJECT_COLUMNS.map(|(name, column_type)| (name.to_owned(), to_physical_type(column_type)));
        Self::new(output, options, OutputKind::RejectedRows, columns.into())
    }

    /// Returns whether row groups with `layout` can be written to these files. Until a file is closed, a column that
    /// has had only nulls takes its type from `layout`.
    pub fn merge_layout(&mut self, layout: &[(String, PhysicalType)]) -> bool {
        let is_compatible = |((current_name, current_type), (name, physical_type)): (
            &mut (String, PhysicalType),
            &(String, PhysicalType),
        )| {
            if *current_type == PhysicalType::Null && !self.has_closed_file {
                *current_type = *physical_type;
            }
            current_name == name && (current_type == physical_type || *physical_type == PhysicalType::Null)
        };
        self.columns.len() == layout.len() && self.columns.iter_mut().zip(layout).all(is_compatible)
    }

    /// Writes a row group. `row_numbers` has each row's number in the load, and `sources` the name and row count of
    /// each source in order.
    pub fn write_row_group(
        &mut self,
        chunks: Vec<ColumnChunk>,
        row_numbers: impl ExactSizeIterator<Item = u64>,
        sources: &[(Arc<str>, u32)],
    ) -> io::Result<()> {
        let row_count = row_numbers.len();
        if row_count == 0 {
            return Ok(());
        }
        self.row_numbers.reset_type(PhysicalType::Integer);
        row_numbers.for_each(|number| self.row_numbers.push_bytes(number.to_le_bytes()));
        let [mut names, mut time, mut load_id] = [PhysicalType::Text, SOURCE_TIME, PhysicalType::Text].map(Values::new);
        let mut lengths = Vec::new();
        for run in sources.chunk_by(|left, right| left.0 == right.0) {
            names.push_text(run[0].0.as_bytes());
            lengths.push(run.iter().map(|(_, row_count)| row_count).sum());
        }
        time.push_bytes(self.options.source_time.timestamp_micros().to_le_bytes());
        load_id.push_text(self.options.load_id.as_bytes());
        let metadata = [
            self.encoder.encode_runs(&names, &lengths)?,
            self.encoder.encode_column(0, &self.row_numbers, row_count)?,
            self.encoder.encode_runs(&time, &[row_count as u32])?,
            self.encoder.encode_runs(&load_id, &[row_count as u32])?,
        ];
        let mut file =
            self.file.take().map_or_else(|| ParquetFileWriter::new(self.output.create_file(self.kind)?), Ok)?;
        file.write_row_group(row_count, chunks.into_iter().chain(metadata))?;
        if self.file.insert(file).is_full() {
            self.close_file()?;
        }
        Ok(())
    }

    /// Writes rejected `rows`, each with its row number in the load.
    pub fn write_rejected_rows(&mut self, rows: &[(u64, InvalidRow)], source: Arc<str>) -> io::Result<()> {
        let mut columns: Vec<Values> =
            self.columns.iter().map(|(_, physical_type)| Values::new(*physical_type)).collect();
        for (row_index, (_, row)) in rows.iter().enumerate() {
            columns[0].push_text(row.file.as_bytes());
            columns[1].push_bytes(row.line.to_le_bytes());
            match &row.column {
                Some(column) => columns[2].push_text(column.as_bytes()),
                None => columns[2].push_nulls(row_index as u32, 1),
            }
            columns[3].push_text(snowchute_model::row_data::unmark_row_data(&row.reason).as_bytes());
            columns[4].push_text(row.raw.as_bytes());
        }
        let chunks = (1..)
            .zip(&columns)
            .map(|(column_index, values)| self.encoder.encode_column(column_index, values, rows.len()));
        let chunks = chunks.collect::<io::Result<_>>()?;
        self.write_row_group(chunks, rows.iter().map(|(number, _)| *number), &[(source, rows.len() as u32)])
    }

    /// Finishes the current file, if there is one. A load with no rows has no file.
    pub fn close_file(&mut self) -> io::Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        self.has_closed_file = true;
        file.write_footer(
            self.columns.iter().map(|(name, physical_type)| (name.as_str(), *physical_type)).chain(METADATA),
        )
    }
}
