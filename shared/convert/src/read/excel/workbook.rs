//! Opens a workbook of any format, and visits the cells of its sheets.

use std::io::Read;
use std::ops::ControlFlow;

use calamine::{Data, DataRef, Reader, Sheet, Xls, Xlsb, Xlsx};
use snowchute_model::sniff::OLE_MAGIC;
use snowchute_model::{Blob, Diagnostic};

use super::error::{wrap_calamine_error, wrap_read_error};
use super::ods::{self, OdsWorkbook};
use super::{parts, xls};
use crate::unpack::BlobReader;

pub enum Workbook<'a> {
    Xlsx(Xlsx<BlobReader<'a>>),
    Xlsb(Xlsb<BlobReader<'a>>),
    Xls(Xls<BlobReader<'a>>),
    Ods(OdsWorkbook<'a>),
}

impl Workbook<'_> {
    pub fn get_sheets(&self) -> &[Sheet] {
        match self {
            Self::Xlsx(workbook) => workbook.sheets_metadata(),
            Self::Xlsb(workbook) => workbook.sheets_metadata(),
            Self::Xls(workbook) => workbook.sheets_metadata(),
            Self::Ods(workbook) => &workbook.sheets,
        }
    }

    /// Visits the cells of `sheet` row by row, and returns the value with which `visit` breaks, if any. A formula with
    /// no cached result is passed as `None`.
    pub fn visit_cells<T>(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), Option<&DataRef>) -> ControlFlow<T>,
    ) -> Result<Option<T>, Diagnostic> {
        match self {
            Self::Xlsx(workbook) => {
                let mut cells = workbook.worksheet_cells_reader(sheet).map_err(wrap_calamine_error)?;
                while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(wrap_calamine_error)? {
                    let data = Some(&cell.value).filter(|value| cell.formula.is_none() || **value != DataRef::Empty);
                    if let ControlFlow::Break(break_value) = visit(cell.pos, data) {
                        return Ok(Some(break_value));
                    }
                }
                Ok(None)
            }
            Self::Xlsb(workbook) => {
                let mut cells = workbook.worksheet_cells_reader(sheet).map_err(wrap_calamine_error)?;
                while let Some(cell) = cells.next_cell().map_err(wrap_calamine_error)? {
                    if let ControlFlow::Break(break_value) = visit(cell.get_position(), Some(cell.get_value())) {
                        return Ok(Some(break_value));
                    }
                }
                Ok(None)
            }
            Self::Ods(workbook) => workbook.visit_cells(sheet, visit),
            Self::Xls(workbook) => {
                let range = workbook.worksheet_range(sheet).map_err(wrap_calamine_error)?;
                let (first_row, first_column) = range.start().unwrap_or_default();
                let visit = |(row, column, data)| {
                    visit((first_row + row as u32, first_column + column as u32), Some(&to_data_ref(data)))
                };
                Ok(range.used_cells().try_for_each(visit).break_value())
            }
        }
    }
}

pub fn open_workbook(blob: &dyn Blob) -> Result<Workbook<'_>, Diagnostic> {
    let (mut reader, mut magic) = (BlobReader::new(blob), [0; 4]);
    reader.read_exact(&mut magic).map_err(wrap_read_error)?;
    if magic == OLE_MAGIC {
        return xls::open_xls(blob).map(Workbook::Xls);
    }
    let mut package = zip::ZipArchive::new(reader).map_err(wrap_read_error)?;
    if package.index_for_name(ods::CONTENT_PART).is_some() {
        return OdsWorkbook::open_package(package, blob.get_size()).map(Workbook::Ods);
    }
    parts::check_parts(&mut package)?;
    let is_binary = package.file_names().flatten().any(|name| name.to_lowercase().ends_with("workbook.bin"));
    match package.into_inner() {
        reader if is_binary => Xlsb::new(reader).map(Workbook::Xlsb).map_err(wrap_calamine_error),
        reader => Xlsx::new(reader).map(Workbook::Xlsx).map_err(wrap_calamine_error),
    }
}

fn to_data_ref(data: &Data) -> DataRef<'_> {
    match data {
        Data::Int(integer) => DataRef::Int(*integer),
        Data::Float(float) => DataRef::Float(*float),
        Data::String(text) | Data::DateTimeIso(text) => DataRef::SharedString(text),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}
