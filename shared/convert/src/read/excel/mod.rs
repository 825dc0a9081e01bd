//! Reads spreadsheets. The xlsx, xlsb and ods formats are streamed, and xls is loaded into memory.

mod bounded_xml;
mod cell;
mod chunk;
mod chunker;
mod error;
mod ods;
mod parts;
mod sheet_selection;
mod workbook;
mod xls;

use std::ops::ControlFlow;
use std::sync::Arc;

use snowchute_model::{Blob, Diagnostic, Error, ReadOptions, Result};

use super::batch_builder::BatchBuilder;
use crate::batch::InputFile;
use chunker::SheetChunker;
use sheet_selection::{SelectedSheet, has_data, select_sheets};
use workbook::{Workbook, open_workbook};

/// The values that `table` can take from a sheet's name, and whether the sheet has data.
pub type SheetCaptures = (Vec<(String, String)>, bool);

pub fn read_workbook(file: &Arc<InputFile>, blob: &dyn Blob, builder: &mut BatchBuilder) -> Result<()> {
    let (options, build_error) = (builder.options, |cause: Diagnostic| Error::from_diagnostic(&file.name, cause));
    let mut workbook = open_workbook(blob).map_err(build_error)?;
    let mut sheets = select_sheets(&mut workbook, options.sheet.as_deref()).map_err(build_error)?;
    if let Workbook::Ods(workbook) = &workbook {
        workbook.check_expansion(&Vec::from_iter(sheets.iter().map(|sheet| &sheet.name))).map_err(build_error)?;
    }
    sheets.retain(|sheet| options.route.matches_captures(&sheet.list_route_captures()));
    for (index, SelectedSheet { name, captures }) in sheets.iter().enumerate() {
        if index > 0 {
            builder.start_file();
        }
        let sheet_file = captures.as_ref().map(|captures| {
            let captures = [file.captures.clone(), options.route.list_column_captures(captures)].concat();
            Arc::new(InputFile { name: format!("{} [{name}]", file.name), captures, ..InputFile::clone(file) })
        });
        read_sheet(sheet_file.as_ref().unwrap_or(file), &mut workbook, name, builder)?;
    }
    Ok(())
}

fn read_sheet(file: &Arc<InputFile>, workbook: &mut Workbook, sheet: &str, builder: &mut BatchBuilder) -> Result<()> {
    let build_error = |cause: Diagnostic| Error::from_diagnostic(&file.name, cause);
    builder.record_detected_option("sheet", sheet);
    let mut chunker = SheetChunker::new(file, builder);
    let result = workbook.visit_cells(sheet, |position, data| {
        chunker.add_cell(position, data).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    result.map_err(build_error)?.map_or_else(|| chunker.finish_sheet(), Err)
}

/// Describes each sheet that `options` select.
pub fn list_sheet_captures(blob: &dyn Blob, options: &ReadOptions) -> Result<Vec<SheetCaptures>, Diagnostic> {
    let mut workbook = open_workbook(blob)?;
    let sheets = select_sheets(&mut workbook, options.sheet.as_deref())?;
    sheets.iter().map(|sheet| Ok((sheet.list_route_captures(), has_data(&mut workbook, &sheet.name)?))).collect()
}
