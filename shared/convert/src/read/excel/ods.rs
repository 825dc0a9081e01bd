//! Streams the cells of an OpenDocument spreadsheet.
//!
//! `calamine` is not used for this, because it loads every sheet into memory and copies a cell for each repetition of
//! its row or column.

use std::borrow::Cow;
use std::io::Read;
use std::ops::ControlFlow;

use calamine::{DataRef, Sheet, SheetType, SheetVisible};
use foldhash::HashSet;
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use snowchute_model::Diagnostic;

use super::bounded_xml::BoundedXmlReader;
use super::error::{ENCRYPTED_MESSAGE, describe_corruption, wrap_read_error};
use super::parts::{Package, open_part};
use crate::limits::{self, memory};

pub const CONTENT_PART: &str = "content.xml";
const MEDIA_TYPE: &str = "application/vnd.oasis.opendocument.spreadsheet";
/// The estimated memory of a cell, excluding its text.
const CELL_BYTES: u64 = 16;
/// The estimated memory of a sheet or a style, excluding its name.
const NAME_BYTES: usize = 128;

pub struct OdsWorkbook<'a> {
    package: Package<'a>,
    pub sheets: Vec<Sheet>,
    /// The decoded size of each sheet, with repetitions expanded.
    decoded_bytes: Vec<u64>,
    file_bytes: u64,
}

/// Consecutive equal cells of a row.
struct CellRun {
    column: u64,
    repeat_count: u64,
    /// `None` for a formula with no cached result.
    data: Option<DataRef<'static>>,
}

/// Consecutive equal rows, without their empty cells.
#[derive(Default)]
struct RowRun {
    cells: Vec<CellRun>,
    repeat_count: u64,
    /// The decoded size of one row.
    decoded_bytes: u64,
}

impl<'a> OdsWorkbook<'a> {
    /// Reads the content once, to list and measure the sheets and to verify the checksum.
    pub fn open_package(mut package: Package<'a>, file_bytes: u64) -> Result<Self, Diagnostic> {
        let mut media_type = String::new();
        open_named_part(&mut package, "mimetype")?
            .take(256)
            .read_to_string(&mut media_type)
            .map_err(wrap_read_error)?;
        if !media_type.starts_with(MEDIA_TYPE) {
            return Err(describe_corruption("its media type is not that of a spreadsheet"));
        }
        let mut manifest = BoundedXmlReader::new(open_named_part(&mut package, "META-INF/manifest.xml")?);
        loop {
            match manifest.read_event()? {
                Event::Start(tag) if tag.name().0 == "manifest:encryption-data" => {
                    return Err(ENCRYPTED_MESSAGE.into());
                }
                Event::Eof => break,
                _ => {}
            }
        }
        drop(manifest);
        let content_bytes = package.by_name(CONTENT_PART).map_or(0, |part| part.size());
        memory::reserve_bytes(content_bytes.min(limits::MAX_RECORD_BYTES as u64) * memory::COPIES_IN_FLIGHT);
        let (sheets, decoded_bytes) = list_sheets(BoundedXmlReader::new(open_named_part(&mut package, CONTENT_PART)?))?;
        Ok(Self { package, sheets, decoded_bytes, file_bytes })
    }

    /// Fails if repetitions expand the sheets `names` beyond the decompression limit for a file of this size.
    pub fn check_expansion(&self, names: &[&String]) -> Result<(), Diagnostic> {
        let sheets = self.sheets.iter().zip(&self.decoded_bytes);
        let sheets = sheets.filter(|(sheet, _)| names.contains(&&sheet.name));
        let limit_bytes = limits::get_unpacked_limit(self.file_bytes);
        if sheets.map(|(_, bytes)| *bytes).fold(0, u64::saturating_add) > limit_bytes {
            let limit_mib = limit_bytes >> 20;
            return Err(format!("its repeated rows and cells expand to more than the limit of {limit_mib} MiB").into());
        }
        Ok(())
    }

    /// Visits the cells of the sheet `name` that are not empty, row by row.
    pub fn visit_cells<T>(
        &mut self,
        name: &str,
        mut visit: impl FnMut((u32, u32), Option<&DataRef>) -> ControlFlow<T>,
    ) -> Result<Option<T>, Diagnostic> {
        let mut xml = BoundedXmlReader::new(open_named_part(&mut self.package, CONTENT_PART)?);
        loop {
            match xml.read_event()? {
                Event::Start(tag)
                    if tag.name().0 == "table:table"
                        && get_attribute(&tag, "table:name")?.is_some_and(|table_name| table_name == name) =>
                {
                    break;
                }
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
        let (table_depth, mut first_row) = (xml.get_depth(), 0u64);
        let convert_index =
            |index: u64| u32::try_from(index).map_err(|_| describe_corruption("a cell's index is too large"));
        while let Some(run) = read_row(&mut xml, table_depth)? {
            let end_row = first_row.saturating_add(run.repeat_count);
            for row in first_row..if run.cells.is_empty() { first_row } else { end_row } {
                for cell in &run.cells {
                    for column in cell.column..cell.column.saturating_add(cell.repeat_count) {
                        let position = (convert_index(row)?, convert_index(column)?);
                        if let ControlFlow::Break(break_value) = visit(position, cell.data.as_ref()) {
                            return Ok(Some(break_value));
                        }
                    }
                }
            }
            first_row = end_row;
        }
        Ok(None)
    }
}

fn open_named_part<'p>(package: &'p mut Package, name: &str) -> Result<impl Read + 'p, Diagnostic> {
    let index = package.index_for_name(name).ok_or_else(|| describe_corruption(format_args!("it has no {name}")))?;
    open_part(package, index)
}

fn get_attribute<'t>(tag: &'t BytesStart, name: &str) -> Result<Option<Cow<'t, str>>, Diagnostic> {
    let attribute = tag.try_get_attribute(name).map_err(wrap_read_error)?;
    attribute.map(|attribute| attribute.normalized_value(XmlVersion::Implicit1_0).map_err(wrap_read_error)).transpose()
}

/// Returns the value of the attribute `name`, or 1 if it is absent.
fn get_count(tag: &BytesStart, name: &str) -> Result<u64, Diagnostic> {
    get_attribute(tag, name)?.map_or(Ok(1), |count| count.parse().map_err(wrap_read_error))
}

/// Returns the sheets, and the decoded bytes of each.
fn list_sheets(mut xml: BoundedXmlReader<impl Read>) -> Result<(Vec<Sheet>, Vec<u64>), Diagnostic> {
    let (mut sheets, mut sheet_bytes) = (Vec::new(), Vec::new());
    let (mut hidden_styles, mut style_name, mut name_bytes) = (HashSet::default(), String::new(), 0);
    loop {
        let tag = match xml.read_event()? {
            Event::Start(tag) => tag,
            Event::Eof => return Ok((sheets, sheet_bytes)),
            _ => continue,
        };
        match tag.name().0 {
            "style:style" => style_name = get_attribute(&tag, "style:name")?.unwrap_or_default().into_owned(),
            "style:table-properties" if get_attribute(&tag, "table:display")?.is_some_and(|value| value == "false") => {
                name_bytes += style_name.len() + NAME_BYTES;
                hidden_styles.insert(std::mem::take(&mut style_name));
            }
            "table:table" => {
                let Some(name) = get_attribute(&tag, "table:name")?.map(Cow::into_owned) else { continue };
                let visible = match get_attribute(&tag, "table:style-name")? {
                    Some(style) if hidden_styles.contains(&*style) => SheetVisible::Hidden,
                    _ => SheetVisible::Visible,
                };
                let (table_depth, mut decoded_bytes) = (xml.get_depth(), 0u64);
                while let Some(run) = read_row(&mut xml, table_depth)? {
                    decoded_bytes = decoded_bytes.saturating_add(run.decoded_bytes.saturating_mul(run.repeat_count));
                }
                name_bytes += name.len() + NAME_BYTES;
                sheets.push(Sheet { name, typ: SheetType::WorkSheet, visible });
                sheet_bytes.push(decoded_bytes);
            }
            _ => {}
        }
        if name_bytes > limits::MAX_RECORD_BYTES {
            return Err(
                format!("its list of sheets exceeds the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20).into()
            );
        }
    }
}

/// Reads the next row of the table that is open at `table_depth`. Rows can be inside groups.
fn read_row(xml: &mut BoundedXmlReader<impl Read>, table_depth: usize) -> Result<Option<RowRun>, Diagnostic> {
    let repeat_count = loop {
        if let Event::Start(tag) = xml.read_event()?
            && tag.name().0 == "table:table-row"
        {
            break get_count(&tag, "table:number-rows-repeated")?;
        }
        if xml.get_depth() < table_depth {
            return Ok(None);
        }
    };
    let mut run = RowRun { repeat_count, ..RowRun::default() };
    let mut column = 0u64;
    loop {
        let tag = match xml.read_event()? {
            Event::Start(tag) => tag,
            Event::End(_) => return Ok(Some(run)),
            _ => continue,
        };
        if !matches!(tag.name().0, "table:table-cell" | "table:covered-table-cell") {
            return Err(describe_corruption(format_args!("a row has a `{}` element", tag.name().0)));
        }
        let attributes = CellAttributes::from_tag(&tag)?;
        let data = match attributes.value {
            None if attributes.is_text => Some(DataRef::String(read_cell_text(xml)?)),
            value => xml.skip_inner_element().map(|()| value)?,
        };
        let (repeat_count, is_empty_text) = (attributes.repeat_count, data == Some(DataRef::String(String::new())));
        if (data.is_some() || attributes.has_formula) && !is_empty_text && repeat_count > 0 {
            let text_length = match &data {
                Some(DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text)) => text.len(),
                _ => 0,
            };
            let run_bytes = (text_length as u64 + CELL_BYTES).saturating_mul(repeat_count);
            run.decoded_bytes = run.decoded_bytes.saturating_add(run_bytes);
            check_row_bytes(run.decoded_bytes)?;
            run.cells.push(CellRun { column, repeat_count, data });
        }
        column = column.saturating_add(repeat_count);
    }
}

fn check_row_bytes(byte_count: u64) -> Result<(), Diagnostic> {
    match byte_count <= limits::MAX_RECORD_BYTES as u64 {
        true => Ok(()),
        false => Err(format!("a row is longer than the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20).into()),
    }
}

struct CellAttributes {
    repeat_count: u64,
    value: Option<DataRef<'static>>,
    /// Whether the cell's content is its value when `value` is `None`.
    is_text: bool,
    has_formula: bool,
}

impl CellAttributes {
    fn from_tag(tag: &BytesStart) -> Result<Self, Diagnostic> {
        let mut cell = Self { repeat_count: 1, value: None, is_text: false, has_formula: false };
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(wrap_read_error)?;
            let text = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(wrap_read_error)?;
            let mut value = None;
            match attribute.key.0 {
                "table:number-columns-repeated" => cell.repeat_count = text.parse().map_err(wrap_read_error)?,
                "table:formula" => cell.has_formula = true,
                "office:value-type" | "calcext:value-type" => cell.is_text |= text == "string" || text == "error",
                "office:value" => value = Some(DataRef::Float(text.parse().map_err(wrap_read_error)?)),
                "office:boolean-value" => value = Some(DataRef::Bool(text.eq_ignore_ascii_case("true") || text == "1")),
                "office:date-value" => value = Some(DataRef::DateTimeIso(text.into_owned())),
                "office:time-value" => value = Some(DataRef::DurationIso(text.into_owned())),
                // An error has an empty `string-value`, and its text as the content.
                "office:string-value" if !text.is_empty() => value = Some(DataRef::String(text.into_owned())),
                _ => {}
            }
            cell.value = cell.value.or(value);
        }
        // Some writers omit the type of a text cell.
        cell.is_text |= !cell.has_formula;
        Ok(cell)
    }
}

/// Reads the rest of a cell, and returns its paragraphs as lines.
fn read_cell_text(xml: &mut BoundedXmlReader<impl Read>) -> Result<String, Diagnostic> {
    let (cell_depth, mut text, mut has_paragraph) = (xml.get_depth(), String::new(), false);
    while xml.get_depth() >= cell_depth {
        // White space between paragraphs is indentation.
        let is_in_paragraph = xml.get_depth() > cell_depth;
        match xml.read_inner_event()? {
            Event::Text(content) if is_in_paragraph => text.push_str(&content.xml10_content()),
            Event::CData(content) => text.push_str(&content.xml10_content()),
            Event::GeneralRef(reference) => match reference.resolve_char_ref().map_err(wrap_read_error)? {
                Some(character) => text.push(character),
                None => text.push_str(
                    resolve_predefined_entity(&reference).ok_or_else(|| describe_corruption("unknown entity"))?,
                ),
            },
            Event::Start(tag) => match tag.name().0 {
                "text:p" | "text:h" => text.extend(std::mem::replace(&mut has_paragraph, true).then_some('\n')),
                "text:s" => {
                    let space_count = get_count(&tag, "text:c")?;
                    check_row_bytes(space_count.saturating_add(text.len() as u64))?;
                    text.push_str(&" ".repeat(space_count as usize));
                }
                "text:tab" => text.push('\t'),
                "text:line-break" => text.push('\n'),
                // A comment or a drawing that is anchored in the cell is not its value.
                name if !is_in_paragraph && !name.starts_with("text:") || name == "office:annotation" => {
                    xml.skip_inner_element()?;
                }
                _ => {}
            },
            _ => {}
        }
    }
    Ok(text)
}
