//! Retypes a text column: parses each distinct stored value with the pipeline's options.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use snowchute_config::build_convert_options;
use snowchute_core::{Error, Result};
use snowchute_model::{Column, ColumnType, Format, Input, Options, ReadOptions};

use super::staged_values::copy_values;
use crate::context::LoadContext;
use crate::schema::TableState;
use crate::staged_load::StagedRelation;
use crate::table::Refill;

/// The staged column with the stored text, after [`TEXT_PREFIX`].
const TEXT_COLUMN: &str = "snowchute_text";
/// Prevents the stored text from being parsed as a null or a number.
const TEXT_PREFIX: &str = "text:";
const VALUES_PER_CONVERSION: usize = 100_000;

/// Stages into `values` the values of `column`, which already has its new type, and records their date order or
/// decimal separator in it. On failure, the caller must still discard the files in `values`.
pub(super) async fn stage_parsed_values(
    context: &LoadContext,
    state: &TableState,
    column: &mut Column,
    values: &mut StagedRelation,
) -> Result<Refill> {
    let table = &context.table;
    let sql_column = table.dialect.to_sql_column(column);
    let quoted = &sql_column.quoted;
    let sql = table.select_distinct_values(&state.schema, quoted.as_sql(), &sql_column);
    let mut pages = table.warehouse.stream_query(&sql, &table.label).fuse();
    loop {
        let mut records = Vec::new();
        while records.len() < VALUES_PER_CONVERSION
            && let Some(page) = pages.try_next().await?
        {
            let format_record =
                |text| json!({ TEXT_COLUMN: format!("{TEXT_PREFIX}{text}"), &column.name: text }).to_string();
            records.extend(page.rows.iter().map(|row| format_record(row[0].as_str())));
        }
        if records.is_empty() {
            break;
        }
        values.append_relation(parse_records(context, records.join("\n"), column).await?);
    }
    let mut refill = Refill { column: column.name.clone(), ..Refill::default() };
    let mut columns = table.dialect.build_columns(&[(TEXT_COLUMN, ColumnType::TEXT)]);
    columns.push(sql_column.clone());
    let parsed_table = copy_values(table, &mut refill, "parsed", &columns, values);
    refill.values = format!("(SELECT {TEXT_COLUMN}, {quoted} AS new_value, 1 AS is_found FROM {parsed_table})");
    refill.condition = format!("m.{TEXT_COLUMN} = '{TEXT_PREFIX}' || t.{quoted}");
    Ok(refill)
}

/// Converts `records`, which are JSON Lines. Any value that does not parse is a refusal.
async fn parse_records(context: &LoadContext, records: String, column: &mut Column) -> Result<StagedRelation> {
    let name = format!("the stored values of {}", context.table.label);
    let blob = Arc::new(records.into_bytes());
    let input = Input { name: name.clone(), source: name.into(), captures: Vec::new(), blob };
    let options = Options {
        read: ReadOptions { format: Some(Format::Jsonl), ..ReadOptions::default() },
        values: build_convert_options(&context.pipeline, None).values,
        // Unlike a declared column, a table column rejects a value that parsing would alter, such as `007`.
        table: vec![Column { source_field: None, not_null: false, ..column.clone() }],
        ..Options::default()
    };
    let (summary, rows) = context.stager.stage_input(input, options).await.map_err(|error| match error {
        Error::Refused { message, invalid_rows, .. } => Error::new_refusal(format!(
            "the column {} is declared {}, but the table has it as text, and not all its values convert: {}. Set \
             `date_format`, `timestamp_format`, `decimal_comma` or `null_values` to match them, or declare a new \
             column with `from`",
            column.name,
            context.table.dialect.to_sql_column(column).column_type,
            invalid_rows.first().map_or(&message, |row| &row.reason),
        )),
        other => other,
    })?;
    let staged = summary.columns.iter().find(|staged| staged.column.name == column.name);
    column.notation = column.notation.or(staged.and_then(|staged| staged.column.notation));
    Ok(rows)
}
