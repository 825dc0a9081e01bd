//! Lists the captures of a load's files, members and sheets, from which the caller chooses their tables.

use snowchute_model::{Error, Format, Input, ReadOptions, Result, sniff};

use super::excel;
use crate::limits::memory::ConversionScope;
use crate::panics::catch_panic;
use crate::unpack::{Content, Purpose, unpack_input};

/// Receives the captures of a file, member or sheet, and whether it has any content. An error stops the scan.
pub type CaptureVisitor<'a> = dyn FnMut(Vec<(String, String)>, bool) -> Result<()> + 'a;

/// Calls `visit` for each file or member that a conversion of `inputs` would read or, if `lists_sheets` is set, for
/// each of their selected sheets. No row is decoded.
pub fn scan_captures(
    inputs: &[Input],
    options: &ReadOptions,
    lists_sheets: bool,
    visit: &mut CaptureVisitor,
) -> Result<()> {
    let _memory_scope = ConversionScope::new(inputs.iter().map(|input| input.blob.get_size()).sum());
    for input in inputs {
        unpack_input(input, &options.archive, Purpose::Load, &mut |member, content| {
            let captures = [&input.captures, member.get_captures()].concat();
            if !lists_sheets {
                return visit(captures, !content.get_head().is_empty());
            }
            let sheets = list_sheets(&member.name, content, options)?;
            sheets.into_iter().try_for_each(|(sheet, has_data)| visit([&captures[..], &sheet].concat(), has_data))
        })?;
    }
    Ok(())
}

fn list_sheets(name: &str, content: Content, options: &ReadOptions) -> Result<Vec<excel::SheetCaptures>> {
    if sniff::detect_binary_format(content.get_head()).or(options.format) != Some(Format::Excel) {
        return Err(Error::from_diagnostic(name, "it is not a workbook, and `table` is named after a sheet"));
    }
    catch_panic(name, || {
        let blob = content.into_blob().map_err(|error| Error::from_source(name, error))?;
        excel::list_sheet_captures(&*blob, options).map_err(|cause| Error::from_diagnostic(name, cause))
    })
}
