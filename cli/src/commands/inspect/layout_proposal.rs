//! Proposes a fixed-width layout for a file that does not parse as delimited text.

use snowchute_convert::ConversionSummary;
use snowchute_model::{Error, Hint};
use toml::Table;

use super::option_search::build_changes;
use super::report::format_options;

/// Returns the options of a fixed-width layout with several columns, or `None` if the file suggests none. `summary` is
/// the result of reading the file with `base_options`, and `convert` reads it with other options.
pub fn propose_layout<T>(
    base_options: &Table,
    summary: Option<&ConversionSummary>,
    convert: impl Fn(&Table) -> Result<T, Error>,
) -> Option<Table> {
    let is_undelimited = |summary: &ConversionSummary| {
        summary.columns.len() == 1 && summary.dialect.contains(&("format", "csv".to_owned()))
    };
    let is_configured = ["format", "columns", "select", "exclude"].iter().any(|key| base_options.contains_key(*key));
    if is_configured || !summary.is_none_or(is_undelimited) {
        return None;
    }
    let mut options: Table = base_options.clone().into_iter().filter(|(key, _)| key == "encoding").collect();
    options.insert("format".to_owned(), "fixed_width".into());
    let refusal = convert(&options).err()?;
    let hints @ [Hint::SetLayout(layout)] = refusal.get_hints() else { return None };
    options.extend(build_changes(base_options, hints));
    layout.is_plausible.then_some(options)
}

pub fn print_layout(options: &Table) {
    print_line!("\n# If the file has fixed-width columns, use these options instead:");
    format_options(options).iter().for_each(|line| print_line!("# {line}"));
}
