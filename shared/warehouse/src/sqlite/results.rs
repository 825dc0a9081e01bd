//! Converts SQLite's results to [`Datum`]s.

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection};
use snowchute_convert::value::{Number, Value, number};
use snowchute_model::ColumnType;

use super::aggregates;
use super::dialect::{DIALECT, DIGITS_FUNCTION};
use crate::error::Result;
use crate::query_result::{Datum, ResultPage};

const MAX_CELLS_PER_PAGE: usize = 50_000;

/// Runs each statement of `sql`, and passes the last one's pages to `send_page` until that returns `false`.
pub fn run_query(connection: &Connection, sql: &str, send_page: &mut dyn FnMut(ResultPage) -> bool) -> Result<()> {
    aggregates::track_long_sums(|| send_pages(connection, sql, send_page))
}

fn send_pages(connection: &Connection, sql: &str, send_page: &mut dyn FnMut(ResultPage) -> bool) -> Result<()> {
    let (mut statements, mut page) = (Batch::new(connection, sql), ResultPage::default());
    while let Some(mut statement) = statements.next()? {
        let parse_declared_type = |column: rusqlite::Column| column.decl_type().map(|name| DIALECT.parse_type(name));
        let types: Vec<Option<ColumnType>> = statement.columns().map(parse_declared_type).collect();
        page = ResultPage { columns: statement.column_names().map(str::to_owned).collect(), rows: Vec::new() };
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let data = types
                .iter()
                .enumerate()
                .map(|(index, column_type)| Ok(decode_value(row.get_ref(index)?, *column_type)));
            page.rows.push(data.collect::<Result<_>>()?);
            if page.rows.len() * types.len() >= MAX_CELLS_PER_PAGE
                && !send_page(ResultPage { columns: page.columns.clone(), rows: std::mem::take(&mut page.rows) })
            {
                return Ok(());
            }
        }
    }
    send_page(page);
    Ok(())
}

fn decode_value(value: ValueRef, column_type: Option<ColumnType>) -> Datum {
    match (value, column_type) {
        (ValueRef::Null, _) => Datum::Null,
        (ValueRef::Integer(bit @ (0 | 1)), Some(ColumnType::Boolean)) => Datum::Boolean(bit == 1),
        (ValueRef::Integer(integer), _) => Datum::Number(integer.to_string()),
        (ValueRef::Real(float), Some(ColumnType::Decimal { .. })) if float.is_finite() => {
            Datum::Number(format_decimal(float))
        }
        (ValueRef::Real(float), None) if let Some(sum) = aggregates::find_long_sum(float) => {
            Datum::Number(Value::Number(sum).to_string())
        }
        (ValueRef::Real(float), _) if float.is_finite() => Datum::Number(Value::Float(float).to_string()),
        (ValueRef::Real(float), _) => Datum::Text(Value::Float(float).to_string()),
        (ValueRef::Text(bytes), _) | (ValueRef::Blob(bytes), Some(ColumnType::Json)) => {
            let text = String::from_utf8_lossy(bytes).into_owned();
            match (column_type, number::parse_number(bytes, b'.', false)) {
                (Some(ColumnType::Decimal { .. }), Some((number, _))) => {
                    Datum::Number(Value::Number(number).to_string())
                }
                (Some(ColumnType::Json), _) if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() => {
                    Datum::Json(text)
                }
                _ => Datum::Text(text),
            }
        }
        (ValueRef::Blob(bytes), _) => Datum::Text(bytes.iter().map(|byte| format!("{byte:02X}")).collect()),
    }
}

fn format_decimal(float: f64) -> String {
    let number = Number::from_float(float).filter(|number| number.scale.abs() <= 38);
    number.map_or(Value::Float(float), Value::Number).to_string()
}

/// Registers the SQL functions that preserve the digits of decimals.
pub fn register_decimal_functions(connection: &Connection) -> rusqlite::Result<()> {
    aggregates::register_aggregates(connection)?;
    connection.create_scalar_function(DIGITS_FUNCTION, 1, FunctionFlags::SQLITE_DETERMINISTIC, |context| {
        let datum = decode_value(context.get_raw(0), Some(ColumnType::from_decimal_scale(0)));
        Ok((datum != Datum::Null).then(|| datum.as_str().to_owned()))
    })
}
