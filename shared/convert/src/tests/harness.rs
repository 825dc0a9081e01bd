//! Writes a table in any format, and converts it in memory.

use std::sync::Arc;

use fastrand::Rng;
use snowchute_model::{Input, MemoryOutput, Options, Result};

use super::staged::StagedOutput;
use super::table::Table;
use super::{binary, text, workbook};
use crate::conversion::convert_inputs;
use crate::summary::ConversionSummary;

/// Writes tables in one format. The seed alone determines the dialect, so that the files of a load share their options.
pub struct FormatWriter {
    pub extension: &'static str,
    pub write_file: fn(&Table, &mut Rng, &mut Options) -> Vec<u8>,
    /// Whether a column has one type throughout a file.
    pub is_typed: bool,
}

pub const CSV: FormatWriter = FormatWriter { extension: "csv", write_file: text::write_csv, is_typed: false };

pub const JSON: FormatWriter = FormatWriter { extension: "json", write_file: text::write_json, is_typed: false };

pub const XML: FormatWriter = FormatWriter { extension: "xml", write_file: text::write_xml, is_typed: false };

pub const XLSX: FormatWriter = FormatWriter { extension: "xlsx", write_file: workbook::write_xlsx, is_typed: false };

pub const PARQUET: FormatWriter =
    FormatWriter { extension: "parquet", write_file: binary::write_parquet, is_typed: true };

pub const AVRO: FormatWriter = FormatWriter { extension: "avro", write_file: binary::write_avro, is_typed: true };

pub fn build_input(writer: &FormatWriter, bytes: Vec<u8>) -> Input {
    let name = format!("file.{}", writer.extension);
    Input { source: name.as_str().into(), name, captures: Vec::new(), blob: Arc::new(bytes) }
}

pub fn convert_in_memory(inputs: &[Input], options: &Options) -> Result<(ConversionSummary, StagedOutput)> {
    let output = MemoryOutput::default();
    convert_inputs(inputs, options, &output).map(|converted| (converted, output.into()))
}
