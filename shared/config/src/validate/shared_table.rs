//! Validates pipelines that write to the same table.

use super::glob_intersection::PathSet;
use crate::config::Config;
use crate::error::{ConfigError, ValidationError};
use crate::one_or_many::OneOrMany;
use crate::pipeline::Pipeline;
use crate::table_template::TableTemplate;

/// The suffix that is appended to a table's name to name its table of rejected rows.
pub const REJECTS_SUFFIX: &str = "_rejects";

/// Validates a pipeline that is defined by command-line flags against the pipelines of `config`.
pub fn check_command_pipeline(config: &Config, pipeline: &Pipeline) -> Result<(), ConfigError> {
    let result = config.pipelines.values().try_for_each(|other| check_table_conflict(config, pipeline, other));
    result.map_err(|ValidationError { path, message }| ConfigError::Invalid(format!("{path}: the pipeline {message}")))
}

/// Checks that `pipeline` and `other` cannot delete or duplicate each other's rows.
pub fn check_table_conflict(config: &Config, pipeline: &Pipeline, other: &Pipeline) -> Result<(), ValidationError> {
    let name = &other.name;
    if let (Some((schema, table)), Some((other_schema, other_table))) =
        (config.resolve_table(pipeline), config.resolve_table(other))
    {
        let is_rejects_of = |rejects: &str, base: &str| rejects.strip_suffix(REJECTS_SUFFIX) == Some(base);
        let (table, other_table) = (table.as_str(), other_table.as_str());
        ValidationError::fail_if(
            schema == other_schema && (is_rejects_of(table, other_table) || is_rejects_of(other_table, table)),
            "table",
            format!(
                "`{name}` loads `{other_table}`, and a table's rejected rows go to `<table>{REJECTS_SUFFIX}`; choose \
                 another name"
            ),
        )?;
    }
    check_child_conflict(config, pipeline, other)?;
    if !config.has_same_table(pipeline, other) {
        return Ok(());
    }
    let require_equal = |is_equal: bool, option: &str, value: String| {
        let message = format!(
            "`{name}` loads the same table with {value}, and loads that differ in `{option}` delete or duplicate each \
             other's rows"
        );
        ValidationError::fail_if(!is_equal, option, message)
    };
    let mode = other.write_mode.get_kind();
    require_equal(pipeline.write_mode.get_kind() == mode, "mode", format!("`mode = \"{}\"`", mode.as_str()))?;
    require_equal(pipeline.get_sorted_key() == other.get_sorted_key(), "key", format!("`key = {:?}`", other.raw.key))?;
    let (write_mode, other_mode) = (&pipeline.write_mode, &other.write_mode);
    let order_by = match other.raw.order_by.as_ref().map(OneOrMany::as_slice) {
        None => "no `order_by`".to_owned(),
        Some([name]) => format!("`order_by = {name:?}`"),
        Some(names) => format!("`order_by = {names:?}`"),
    };
    require_equal(write_mode.get_order_columns() == other_mode.get_order_columns(), "order_by", order_by)?;
    let condition = other_mode.get_delete_condition();
    let delete_when = condition.map_or("no `delete_when`".into(), |condition| format!("`delete_when = {condition}`"));
    require_equal(write_mode.get_delete_condition() == condition, "delete_when", delete_when)?;
    for (option, value, other_value) in [
        ("snapshot", pipeline.raw.snapshot, other.raw.snapshot),
        ("soft_delete", pipeline.raw.soft_delete, other.raw.soft_delete),
    ] {
        require_equal(value == other_value, option, format!("`{option} = {other_value}`"))?;
    }
    ValidationError::fail_if(
        pipeline.is_multipart() && other.is_multipart() && has_common_directory(pipeline, other),
        "files",
        format!("`{name}` could load the same directory into the same table; use one pipeline"),
    )
}

/// Checks that two pipelines of one table have the same delivery and different requests.
pub fn check_shared_delivery(config: &Config, pipeline: &Pipeline, other: &Pipeline) -> Result<(), ValidationError> {
    if !config.has_same_table(pipeline, other) {
        return Ok(());
    }
    let name = &other.name;
    ValidationError::fail_if(
        (other.delivery, other.auto_ingest) != (pipeline.delivery, pipeline.auto_ingest),
        "delivery",
        format!("`{name}` loads the same table, so `delivery` and `auto_ingest` must be the same"),
    )?;
    ValidationError::fail_if(
        other.get_fetch().is_some() && other.get_source_prefix() == pipeline.get_source_prefix(),
        "fetch",
        format!("`{name}` loads the same request into the same table"),
    )
}

/// Checks that the child tables of `pipeline` and `other` are the same if their tables are, and are distinct otherwise.
fn check_child_conflict(config: &Config, pipeline: &Pipeline, other: &Pipeline) -> Result<(), ValidationError> {
    let list_child_names =
        |pipeline: &Pipeline| Vec::from_iter(pipeline.raw.child_tables.keys().map(ToString::to_string));
    if config.has_same_table(pipeline, other) {
        let message = format!("`{}` loads the same table, so both must have the same child tables", other.name);
        return ValidationError::fail_if(
            list_child_names(pipeline) != list_child_names(other),
            "child_tables",
            message,
        );
    }
    if config.resolve_schema(pipeline) != config.resolve_schema(other) {
        return Ok(());
    }
    for (left, right) in [(pipeline, other), (other, pipeline)] {
        let mut used_names = list_child_names(right);
        used_names.extend(right.raw.table.iter().flat_map(list_reserved_names));
        if let Some(name) = list_child_names(left).into_iter().find(|name| used_names.contains(name)) {
            let path = if list_child_names(pipeline).contains(&name) { "child_tables" } else { "table" };
            let message = format!("`{name}` is already a table of `{}`; choose another name", other.name);
            return ValidationError::fail_if(true, path, message);
        }
    }
    Ok(())
}

/// Lists the names of `table` and of its table of rejected rows.
pub(super) fn list_reserved_names(table: &TableTemplate) -> [String; 2] {
    [table.to_string(), format!("{table}{REJECTS_SUFFIX}")]
}

/// Returns whether one directory can contain files of both pipelines.
fn has_common_directory(left: &Pipeline, right: &Pipeline) -> bool {
    let [left_paths, right_paths] = [left, right].map(|pipeline| {
        let glob = pipeline.source.as_files()?.directory_glob.as_ref()?;
        Some(PathSet::default().append_glob(glob.get_tokens()))
    });
    left_paths.zip(right_paths).is_some_and(|(left, right)| left.find_common_path(&right).is_some())
}
