//! Matches `delete_when` with the type of its column, and checks that a source can be tested with it.

use snowchute_config::{DeleteCondition, DeleteMarker, Pipeline};
use snowchute_convert::ConversionSummary;
use snowchute_model::{Column, ColumnType, FieldOrigin, column_names};
use snowchute_warehouse::Dialect;

/// The names, without outer underscores, that replication tools use for the column of operation codes.
const OPERATION_NAMES: [&str; 6] = ["op", "operation", "op_type", "change_type", "cdc_operation", "metadata_action"];
/// The names, without outer underscores, that they use for a delete flag.
const FLAG_NAMES: [&str; 3] = ["deleted", "is_deleted", "fivetran_deleted"];

/// Returns the SQL literals of `column_type` that mark a delete, or `None` if no value of that type equals a marker.
pub fn list_delete_literals(
    condition: &DeleteCondition,
    column_type: ColumnType,
    dialect: &dyn Dialect,
) -> Option<Vec<String>> {
    let format_literal = |marker: &DeleteMarker| {
        let text = match marker {
            DeleteMarker::Text(text) => text.clone(),
            DeleteMarker::Integer(number) => number.to_string(),
            DeleteMarker::Boolean(_) if column_type.is_text_or_json() => return None,
            DeleteMarker::Boolean(flag) => u8::from(*flag).to_string(),
        };
        match (column_type, text.to_lowercase().as_str()) {
            (ColumnType::Text(_), _) => Some(dialect.quote_literal(&text).to_string()),
            (ColumnType::Boolean, "true" | "1") => Some("TRUE".to_owned()),
            (ColumnType::Boolean, "false" | "0") => Some("FALSE".to_owned()),
            (ColumnType::Integer | ColumnType::Decimal { .. } | ColumnType::Float, digits) => {
                digits.parse::<i64>().ok().map(|number| number.to_string())
            }
            _ => None,
        }
    };
    let literals: Vec<String> = condition.equals.as_slice().iter().filter_map(format_literal).collect();
    (!literals.is_empty()).then_some(literals)
}

/// Refuses a source whose deletes `delete_when` would miss, because of the type or the name of its column.
pub fn check_delete_column(load: &ConversionSummary, pipeline: &Pipeline, dialect: &dyn Dialect) -> Result<(), String> {
    let Some(condition) = pipeline.write_mode.get_delete_condition() else { return Ok(()) };
    let (name, mut columns) = (&condition.column, load.columns.iter().filter(|staged| staged.has_values));
    if let Some(staged) = load.columns.iter().find(|staged| staged.column.name == *name) {
        return match staged.column.column_type.filter(|_| staged.has_values) {
            Some(column_type) if list_delete_literals(condition, column_type, dialect).is_none() => Err(format!(
                "the column {name} is {column_type}, so no row can match `delete_when = {condition}`. Set `equals` to \
                 a value of that type, or declare the column's type in `columns`"
            )),
            _ => Ok(()),
        };
    }
    // A full load has no operation column, so its absence is a mistake only if another column resembles it.
    let is_declared = pipeline.columns.keys().any(|declared| column_names::normalize_name(declared) == *name);
    let usual_names: &[&str] = match condition.equals.as_slice() {
        [DeleteMarker::Text(text), ..] if text != "true" => &OPERATION_NAMES,
        _ => &FLAG_NAMES,
    };
    let is_similar =
        |column: &Column| usual_names.contains(&column.name.trim_matches('_')) || is_nested_in(name, column);
    match columns.find(|staged| !is_declared && is_similar(&staged.column)) {
        Some(staged) => Err(format!(
            "it lacks the `delete_when` column {name}, but has the column {}. Correct `delete_when.column`, set \
             `columns.{name}.from` to the path of a nested field, or declare {name} in `columns` if only some sources \
             have it",
            staged.column.name
        )),
        None => Ok(()),
    }
}

/// Returns whether `column` may hold the field `name` as a nested one: it is the object `meta` for `meta_op`, or the
/// flattened `meta.op` for `op`.
fn is_nested_in(name: &str, column: &Column) -> bool {
    let is_object = column.column_type == Some(ColumnType::Json) && name.starts_with(&format!("{}_", column.name));
    let nested_field = column.source_field.as_ref().filter(|field| field.origin == FieldOrigin::Nested);
    let key = nested_field.and_then(|field| field.text.rsplit('.').next());
    is_object || key.is_some_and(|key| column_names::normalize_name(key) == name)
}

#[cfg(test)]
mod tests {
    use snowchute_warehouse::snowflake::DIALECT;

    use super::*;

    #[test]
    fn converts_markers_to_the_type_of_the_column() {
        for (equals, column_type, expected) in [
            (r#"["D", "it's", 2]"#, ColumnType::TEXT, Some("'D' 'it''s' '2'")),
            ("true", ColumnType::TEXT, None),
            (r#"[true, "True", 0]"#, ColumnType::Boolean, Some("TRUE TRUE FALSE")),
            (r#"[true, "-1", "D"]"#, ColumnType::Integer, Some("1 -1")),
            (r#""1 OR 1 = 1""#, ColumnType::Integer, None),
            (r#""D""#, ColumnType::Json, None),
        ] {
            let condition = serde_json::from_str(&format!(r#"{{"column": "op", "equals": {equals}}}"#)).unwrap();
            let actual = list_delete_literals(&condition, column_type, DIALECT).map(|literals| literals.join(" "));
            assert_eq!(actual.as_deref(), expected, "{equals} as {column_type}");
        }
    }
}
