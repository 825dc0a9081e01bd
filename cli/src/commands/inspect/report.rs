//! Prints the report of `inspect`.

use snowchute_convert::{ConversionSummary, ConvertedColumn};
use snowchute_load::format_create_table_sql;
use snowchute_model::{ColumnType, Hint};
use snowchute_warehouse::{Datum, ResultPage};
use toml::{Table, Value};

use super::option_search::build_changes;
use crate::console::format_count;
use crate::render::{format_table_cell, print_table};

const MAX_CELL_WIDTH: usize = 40;

pub fn print_report(name: &str, table: &str, summary: &ConversionSummary, rows: &ResultPage) {
    let (read, columns) =
        (format_count(summary.rows_read, "row"), format_count(summary.columns.len() as u64, "column"));
    let skipped =
        (summary.rows_skipped > 0).then(|| format!(", {} skipped", format_count(summary.rows_skipped, "row")));
    print_line!("{name}: {read}, {columns}{}", skipped.unwrap_or_default());
    let format_option = |(option, value): &(&str, String)| match value.as_str() {
        "\t" => format!("{option} tab"),
        character if character.len() == 1 => format!("{option} `{character}`"),
        value => format!("{option} {value}"),
    };
    print_line!("  {}", summary.dialect.iter().map(format_option).collect::<Vec<_>>().join(", "));
    let is_column_reason = |note: &str| {
        summary.columns.iter().filter_map(|column| column.text_reason.as_ref()).any(|reason| note.ends_with(reason))
    };
    summary
        .notes
        .iter()
        .map(|note| &note.message)
        .filter(|note| !is_column_reason(note))
        .for_each(|note| print_line!("  note: {note}"));
    summary.first_invalid_rows.iter().take(rows.rows.len().max(1)).for_each(|row| print_line!("  rejected: {row}"));
    if summary.columns.is_empty() {
        return;
    }

    print_line!("\nColumns");
    let describe_column = |staged: &ConvertedColumn| {
        let column_type =
            staged.column.column_type.map_or("none yet".to_owned(), |inferred_type| inferred_type.to_string());
        [staged.column.name.clone(), column_type, explain_column_type(staged).to_owned()].map(Datum::Text).into()
    };
    let headings = ["name", "type", "reason"].map(str::to_owned).into();
    print_table(&ResultPage { columns: headings, rows: summary.columns.iter().map(describe_column).collect() });
    if !rows.rows.is_empty() {
        print_line!("\nFirst rows");
        let truncated_rows = rows.rows.iter().map(|row| row.iter().map(truncate_cell).collect()).collect();
        print_table(&ResultPage { columns: rows.columns.clone(), rows: truncated_rows });
    }
    print_line!("\nIn Snowflake, where the first load creates it");
    format!("{};", format_create_table_sql(table, summary)).lines().for_each(|line| print_line!("  {line}"));
}

fn explain_column_type(staged: &ConvertedColumn) -> &str {
    match staged.column.column_type {
        _ if !staged.column.inferred => "it is declared",
        _ if !staged.has_values => "it has no values here",
        Some(ColumnType::Text(_)) | None => staged.text_reason.as_deref().unwrap_or("no other type holds every value"),
        Some(ColumnType::Boolean) => "every value is true or false",
        Some(ColumnType::Integer) => "every value is an integer",
        Some(ColumnType::Decimal { .. }) => "every value is a number, and all its digits are kept",
        Some(ColumnType::Float) => "its numbers are stored as floats, or fit no decimal",
        Some(ColumnType::Date) => "every value is a date",
        Some(ColumnType::Time(_)) => "every value is a time of day",
        Some(ColumnType::Timestamp(_)) => "its timestamps have no time zone",
        Some(ColumnType::TimestampTz(_)) => "its timestamps have a time zone",
        Some(ColumnType::Json) => "its values are nested, or of mixed types",
    }
}

fn truncate_cell(datum: &Datum) -> Datum {
    let text = format_table_cell(datum);
    match text.char_indices().nth(MAX_CELL_WIDTH) {
        Some((end, _)) if !matches!(datum, Datum::Number(_)) => Datum::Text(format!("{}...", &text[..end])),
        _ => datum.clone(),
    }
}

/// Formats each option as a line of TOML. Keys are dotted, because the pipeline can have other keys in the same table.
pub fn format_options(options: &Table) -> Vec<String> {
    let format_entry = |(key, value): (&String, &Value)| {
        let is_bare_key = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key = if is_bare_key { key.clone() } else { Value::from(key.as_str()).to_string() };
        match value {
            Value::Table(inner) if inner.get("start").is_some_and(Value::is_integer) => {
                vec![format!("{key} = {value}")]
            }
            Value::Table(inner) => format_options(inner).iter().map(|line| format!("{key}.{line}")).collect(),
            scalar => vec![format!("{key} = {scalar}")],
        }
    };
    options.iter().flat_map(format_entry).collect()
}

/// Prints the suggested config. It is printed last and without indentation, so that it can be pasted.
pub fn print_pipeline(heading: &str, additions: &Table, alternatives: &[Table], summary: &ConversionSummary) {
    print_line!("\n{heading}");
    format_options(additions).iter().for_each(|line| print_line!("{line}"));
    alternatives.iter().flat_map(format_options).for_each(|line| print_line!("# The file does not rule out {line}"));
    if additions.contains_key("ragged_rows") {
        print_line!("# If the ragged rows are corrupt, use `max_rejected` instead, which stores them separately");
    }
    let is_row_option = |hint: &&Hint| matches!(hint, Hint::Set { option: "records" | "entries", .. });
    for hint in summary.notes.iter().flat_map(|note| &note.hints).filter(is_row_option) {
        let changes = build_changes(additions, std::slice::from_ref(hint));
        format_options(&changes).iter().for_each(|line| print_line!("# For a row from each of its items: {line}"));
    }
}
