//! Selects the sheets of a workbook that `sheet` names or matches.

use std::ops::ControlFlow;

use calamine::{DataRef, Sheet, SheetType, SheetVisible};
use snowchute_model::{Diagnostic, Hint, SHEET_CAPTURE, SheetPattern};

use super::cell::SheetCell;
use super::workbook::Workbook;

/// Locating a sheet can require a scan of all that precede it.
const MAX_MATCHED_SHEETS: usize = 1_000;

/// A sheet that the option `sheet` selects.
pub struct SelectedSheet {
    pub name: String,
    /// The captures of the pattern. It is `None` if `sheet` is not a pattern.
    pub captures: Option<Vec<(String, String)>>,
}

impl SelectedSheet {
    /// Returns the values that `table` can use: the pattern's captures, and the sheet's complete name.
    pub fn list_route_captures(&self) -> Vec<(String, String)> {
        let mut captures = self.captures.clone().unwrap_or_default();
        if captures.iter().all(|(name, _)| name != SHEET_CAPTURE) {
            captures.push((SHEET_CAPTURE.to_owned(), self.name.trim().to_owned()));
        }
        captures
    }
}

/// Returns the sheets to load, in the workbook's order. Fails if `option` selects none, or if it is unset and the
/// choice is ambiguous.
pub fn select_sheets(workbook: &mut Workbook, option: Option<&str>) -> Result<Vec<SelectedSheet>, Diagnostic> {
    let mut sheets = workbook.get_sheets().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let name = match option {
        Some(text) if let Some(pattern) = SheetPattern::parse_option(text)? => {
            return match_sheets(&sheets, &pattern, text);
        }
        Some(requested_name) => Some(find_named_sheet(&sheets, requested_name)?),
        None => find_only_sheet(workbook, &sheets)?,
    };
    Ok(Vec::from_iter(name.map(|name| SelectedSheet { name: name.clone(), captures: None })))
}

/// A pattern skips hidden sheets, as a wildcard skips hidden files.
fn match_sheets(sheets: &[Sheet], pattern: &SheetPattern, text: &str) -> Result<Vec<SelectedSheet>, Diagnostic> {
    let visible_sheets = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let matches = Vec::from_iter(visible_sheets.filter_map(|sheet| {
        Some(SelectedSheet { name: sheet.name.clone(), captures: Some(pattern.extract_captures(&sheet.name)?) })
    }));
    match matches.len() {
        0 => Err(build_diagnostic(&format!("it has no visible sheet that matches `{text}`"), sheets)),
        1..=MAX_MATCHED_SHEETS => Ok(matches),
        _ => Err(format!("more than {MAX_MATCHED_SHEETS} sheets match `{text}`; split the workbook").into()),
    }
}

fn find_named_sheet<'a>(sheets: &'a [Sheet], requested_name: &str) -> Result<&'a String, Diagnostic> {
    let iter_names = || sheets.iter().map(|sheet| &sheet.name);
    let find_case_insensitive =
        || iter_names().find(|name| name.trim().to_lowercase() == requested_name.trim().to_lowercase());
    let name = iter_names().find(|name| *name == requested_name).or_else(find_case_insensitive);
    name.ok_or_else(|| build_diagnostic(&format!("it has no sheet `{requested_name}`"), sheets))
}

/// Returns the name of the only sheet with data, or `None` if no sheet has data.
fn find_only_sheet<'a>(workbook: &mut Workbook, sheets: &'a [Sheet]) -> Result<Option<&'a String>, Diagnostic> {
    if let [only_sheet] = sheets {
        return Ok(Some(&only_sheet.name));
    }
    // Hidden sheets are considered only if no visible sheet has data.
    for is_visible in [true, false] {
        let mut non_empty_sheets = Vec::new();
        for sheet in sheets.iter().filter(|sheet| (sheet.visible == SheetVisible::Visible) == is_visible) {
            non_empty_sheets.extend(has_data(workbook, &sheet.name)?.then_some(sheet));
        }
        match non_empty_sheets[..] {
            [] => {}
            [only_sheet] if is_visible => return Ok(Some(&only_sheet.name)),
            _ if is_visible => return Err(build_diagnostic("several sheets have data", non_empty_sheets)),
            _ => return Err(build_diagnostic("only hidden sheets have data", non_empty_sheets)),
        }
    }
    Ok(None)
}

pub fn has_data(workbook: &mut Workbook, sheet: &str) -> Result<bool, Diagnostic> {
    let stop_at_data = |_, data: Option<&DataRef>| match data.and_then(|data| SheetCell::new(data, &mut Vec::new())) {
        Some(_) => ControlFlow::Break(()),
        None => ControlFlow::Continue(()),
    };
    Ok(workbook.visit_cells(sheet, stop_at_data)?.is_some())
}

fn build_diagnostic<'a>(cause: &str, sheets: impl IntoIterator<Item = &'a Sheet>) -> Diagnostic {
    let names: Vec<&str> = sheets.into_iter().map(|sheet| sheet.name.as_str()).collect();
    let list = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let hints = names.iter().map(|name| Hint::set_option("sheet", *name));
    Diagnostic::new(format!("{cause}; set `sheet` to one of {list}, or to a pattern such as `*`"), hints)
}
