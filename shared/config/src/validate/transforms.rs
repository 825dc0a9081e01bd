//! Validates `flatten`, `exclude`, and the `from` and `hash` of each column.

use snowchute_model::column_names::{self, normalize_name};
use snowchute_model::field_path::fold_path;
use snowchute_model::{ColumnType, Format};

use crate::columns::ColumnOptions;
use crate::error::ValidationError;
use crate::pipeline::Pipeline;
use crate::source::list_capture_columns;

/// The length of a hash in hexadecimal.
const HASH_CHARS: u32 = 64;

pub fn check_transforms(pipeline: &Pipeline) -> Result<(), ValidationError> {
    if pipeline.flatten > 0 {
        ValidationError::fail_if(pipeline.reader.raw, "flatten", "cannot be combined with `raw`")?;
        let is_flat = matches!(pipeline.reader.format, Some(Format::Csv | Format::Excel));
        ValidationError::fail_if(is_flat, "flatten", "has no effect, because this `format` has no nested values")?;
    }
    pipeline.exclude.iter().try_for_each(|path| check_exclusion(path, pipeline))?;
    for (name, options) in &pipeline.columns {
        check_column(name, options, pipeline).map_err(|error| error.prefix_path(&format!("columns.{name}")))?;
    }
    check_delete_column(pipeline)
}

/// Checks that no option renames or removes the field of `delete_when`, since its deletes would load as ordinary rows.
fn check_delete_column(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let Some(condition) = pipeline.write_mode.get_delete_condition() else { return Ok(()) };
    let column = condition.column.as_str();
    let is_column = |name: &String| normalize_name(name) == column;
    if pipeline.columns.keys().any(is_column) {
        return Ok(());
    }
    if let Some((name, _)) = pipeline.columns.iter().find(|(_, options)| options.get_from().iter().any(is_column)) {
        let message = format!("`columns.{name}.from` renames `{column}`; set it to `{name}`");
        return ValidationError::fail_if(true, "delete_when.column", message);
    }
    let contains_column = |path: &String| {
        is_column(path) || (pipeline.flatten > 0 && column.starts_with(&format!("{}_", normalize_name(path))))
    };
    let child_paths = pipeline.child_tables.iter().map(|child| &child.path);
    let Some(path) = pipeline.exclude.iter().chain(child_paths).find(|&path| contains_column(path)) else {
        return Ok(());
    };
    let message = format!("`{path}` is not loaded into the table; set `columns.{column}.from` to the field's path");
    ValidationError::fail_if(true, "delete_when.column", message)
}

fn check_exclusion(path: &str, pipeline: &Pipeline) -> Result<(), ValidationError> {
    check_protected_path(path, pipeline, "exclude")?;
    let is_path = |other: &String| fold_path(other) == fold_path(path);
    let ranking_columns = pipeline.write_mode.get_key().iter().chain(pipeline.write_mode.get_order_columns());
    let delete_column = pipeline.write_mode.get_delete_condition().map(|condition| &condition.column);
    let mut needed_names = ranking_columns.chain(delete_column).chain(&pipeline.select);
    let is_renamed = pipeline.columns.iter().any(|(name, options)| is_path(name) && options.from.is_some());
    let message = format!("has `{path}`, which `select` or the write mode needs");
    ValidationError::fail_if(!is_renamed && needed_names.any(is_path), "exclude", message)?;
    // A fixed-width layout can list a field that is not loaded.
    let mut loaded_columns = pipeline.columns.iter().filter(|(_, options)| options.start.is_none() || options.required);
    match loaded_columns.find(|(name, options)| options.list_source_paths(name).iter().any(is_path)) {
        Some((name, _)) => {
            ValidationError::fail_if(true, "exclude", format!("has `{path}`, which `columns.{name}` loads"))
        }
        None => Ok(()),
    }
}

fn check_column(name: &str, options: &ColumnOptions, pipeline: &Pipeline) -> Result<(), ValidationError> {
    let from = options.get_from();
    ValidationError::fail_if(options.from.is_some() && from.is_empty(), "from", "must list at least one field")?;
    let has_source_time = from.len() > 1 && from.iter().any(|path| path == column_names::SOURCE_TIME);
    ValidationError::fail_if(has_source_time, "from", "`_source_time` cannot be one of several fields")?;
    if let Some(capture) = from.iter().find(|path| from.len() > 1 && is_capture(path, pipeline)) {
        return ValidationError::fail_if(true, "from", format!("`{{{capture}}}` cannot be one of several fields"));
    }
    if options.hash.is_none() {
        return Ok(());
    }
    let fits_hash = matches!(options.column_type, None | Some(ColumnType::Text(None | Some(HASH_CHARS..))));
    ValidationError::fail_if(!fits_hash, "type", format!("a hash is text of {HASH_CHARS} characters"))?;
    let is_order_column = pipeline.write_mode.get_order_columns().contains(&normalize_name(name));
    ValidationError::fail_if(is_order_column, "hash", "hashes have no order, so the column cannot be in `order_by`")?;
    let is_compared =
        pipeline.write_mode.get_delete_condition().is_some_and(|rule| rule.column == normalize_name(name));
    ValidationError::fail_if(is_compared, "hash", "`delete_when` compares the column's cleartext")?;
    for path in options.list_source_paths(name) {
        check_protected_path(&path, pipeline, "hash")?;
        let reads_path = |(other_name, other): &(&String, &ColumnOptions)| {
            other.hash != options.hash
                && other.list_source_paths(other_name).iter().any(|other| fold_path(other) == fold_path(&path))
        };
        if let Some((other_name, _)) = pipeline.columns.iter().find(reads_path) {
            let message = format!("`columns.{other_name}` also reads `{path}`, so it must have the same `hash`");
            return ValidationError::fail_if(true, "hash", message);
        }
    }
    Ok(())
}

/// Checks that the field at `path`, which `option` protects, is stored nowhere but in its column.
fn check_protected_path(path: &str, pipeline: &Pipeline, option: &str) -> Result<(), ValidationError> {
    ValidationError::fail_if(path.trim().is_empty(), option, "a field's name cannot be empty")?;
    let is_metadata = column_names::METADATA.contains(&normalize_name(path).as_str());
    ValidationError::fail_if(is_metadata, option, format!("`{path}` is a metadata column, which every row needs"))?;
    let message = format!("`{{{path}}}` is part of the source's name or request, which is stored unchanged");
    ValidationError::fail_if(is_capture(path, pipeline), option, message)?;
    let incremental = pipeline.get_fetch().and_then(|fetch| fetch.incremental.as_ref());
    let is_cursor = incremental.is_some_and(|incremental| normalize_name(&incremental.field) == normalize_name(path));
    let message = format!("`{path}` is `fetch.incremental.field`, whose value is stored unchanged as the cursor");
    ValidationError::fail_if(is_cursor, option, message)
}

fn is_capture(path: &str, pipeline: &Pipeline) -> bool {
    let name = normalize_name(path);
    !path.contains('.')
        && (pipeline.source.get_captured_columns().contains(&name)
            || list_capture_columns(pipeline.raw.members.as_ref()).contains(&name))
}
