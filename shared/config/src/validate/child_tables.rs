//! Validates `child_tables`, and the options that refer to the fields of a child.

use std::collections::BTreeSet;

use snowchute_model::field_path::{fold_path, strip_path_prefix};

use super::shared_table::list_reserved_names;
use crate::child_options::locate_field;
use crate::columns::ColumnOptions;
use crate::error::ValidationError;
use crate::pipeline::{ChildTable, Pipeline};
use crate::policies::Delivery;
use crate::table_template::TableTemplate;

/// Each child table has an upload buffer of 5 MiB during a conversion.
const MAX_CHILD_TABLES: usize = 16;

pub fn check_child_tables(pipeline: &Pipeline) -> Result<(), ValidationError> {
    if pipeline.child_tables.is_empty() {
        return Ok(());
    }
    let fail_if = |is_invalid: bool, message: &str| ValidationError::fail_if(is_invalid, "child_tables", message);
    fail_if(pipeline.has_sources() && !pipeline.has_table(), "requires a `table`")?;
    fail_if(pipeline.reader.raw, "cannot be combined with `raw`")?;
    fail_if(
        pipeline.delivery == Delivery::Snowpipe,
        "Snowpipe loads each table separately, so it cannot commit a parent and its children together",
    )?;
    fail_if(pipeline.child_tables.len() > MAX_CHILD_TABLES, &format!("has more than {MAX_CHILD_TABLES} tables"))?;
    for (index, child) in pipeline.child_tables.iter().enumerate() {
        let result = check_child(pipeline, child, &pipeline.child_tables[..index]);
        result.map_err(|message| ValidationError { path: format!("child_tables.{}", child.template), message })?;
    }
    let has_only_child_fields = pipeline.select.is_empty() && !pipeline.raw.select.is_empty();
    ValidationError::fail_if(has_only_child_fields, "select", "must name at least one column of the parent table")?;
    pipeline.raw.columns.iter().try_for_each(|(name, column)| check_column(pipeline, name, &column.to_options()))
}

fn check_child(pipeline: &Pipeline, child: &ChildTable, previous_children: &[ChildTable]) -> Result<(), String> {
    let ChildTable { template, path, .. } = child;
    let is_path = |other: &String| fold_path(other) == fold_path(path);
    if path.split('.').any(|segment| segment.trim().is_empty()) {
        return Err("must be a dotted path, such as `order.line_items`".to_owned());
    }
    if let Some(other) = previous_children.iter().find(|other| is_path(&other.path)) {
        return Err(format!("`{}` has the same path", other.template));
    }
    if pipeline.raw.exclude.iter().any(is_path) {
        return Err(format!("`exclude` has `{path}`, so the table would be empty"));
    }
    let hashed_paths = pipeline.columns.iter().filter(|(_, options)| options.hash.is_some());
    let mut hashed_paths = hashed_paths.flat_map(|(name, options)| options.list_source_paths(name));
    if let Some(object) = hashed_paths.find(|object| strip_path_prefix(path, object).is_some()) {
        return Err(format!("`{object}` is hashed, and the table would have the cleartext of a part of it"));
    }
    if pipeline.raw.table.iter().flat_map(list_reserved_names).any(|name| name == template.to_string()) {
        return Err(format!("`{template}` is already the pipeline's `table` or its table of rejected rows"));
    }
    let list_placeholders =
        |template: &TableTemplate| BTreeSet::from_iter(template.iter_placeholders().map(str::to_owned));
    match list_placeholders(template) == pipeline.raw.table.as_ref().map(list_placeholders).unwrap_or_default() {
        true => Ok(()),
        false => Err("must have the same placeholders as `table`, so that each table has its own children".to_owned()),
    }
}

/// Checks that the name and the fields of the entry `name` of `columns` belong to one table.
fn check_column(pipeline: &Pipeline, name: &str, options: &ColumnOptions) -> Result<(), ValidationError> {
    let (path, source_paths) = (format!("columns.{name}"), options.list_source_paths(name));
    let mut tables = Vec::from_iter(locate_field(&pipeline.raw, name).map(|(table, _)| Some(table)));
    for source_path in &source_paths {
        let location = locate_field(&pipeline.raw, source_path);
        if let Some((table, "")) = location {
            let message = format!(
                "`{source_path}` is loaded into the child table `{table}`; name a field of its elements, as in \
                 `columns.\"{source_path}.value\"`"
            );
            return ValidationError::fail_if(true, &path, message);
        }
        tables.push(location.map(|(table, _)| table));
    }
    let message = "names the fields of different tables; start each path of a child's field with its array's path";
    ValidationError::fail_if(tables.iter().any(|table| *table != tables[0]), &path, message)
}
