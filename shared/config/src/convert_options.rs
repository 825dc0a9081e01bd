//! Builds the converter options of a pipeline and of its child tables.

use std::collections::BTreeMap;

use snowchute_model::column_names::{self, normalize_name};
use snowchute_model::field_path::strip_path_prefix;
use snowchute_model::{ChildOptions, DeclaredColumn, Options, ProtectedField, Protection, ReadOptions, SpellingCheck};

use crate::deletion::DeleteCondition;
use crate::pipeline::{ChildTable, Pipeline};
use crate::policies::{Mode, SchemaPolicy};
use crate::transforms::build_transform_options;

/// The parent's column that child rows repeat if `key` does not identify a record, and if the parent has it.
const DEFAULT_KEY: &str = "id";

/// Returns the converter options that the config determines. `archive_secrets` is needed only to read a source.
pub fn build_convert_options(pipeline: &Pipeline, archive_secrets: Option<BTreeMap<String, String>>) -> Options {
    let archive = pipeline.build_archive_options(archive_secrets);
    let declared = list_declared_columns(pipeline);
    let mut select: Vec<String> = pipeline.select.iter().map(|column| normalize_name(column)).collect();
    if !select.is_empty() {
        select.extend(declared.iter().map(|column| column.name.clone()));
    }
    let delete_condition = pipeline.write_mode.get_delete_condition();
    let mut options = Options {
        read: ReadOptions { archive, ..pipeline.reader.clone() },
        values: pipeline.values.clone(),
        transforms: build_transform_options(
            pipeline.flatten,
            &pipeline.exclude,
            &pipeline.columns,
            pipeline.routing.is_some(),
        ),
        declared,
        select,
        key: pipeline.get_key_columns(),
        is_frozen: pipeline.schema == SchemaPolicy::Frozen,
        requires_key: pipeline.write_mode.requires_key_values(),
        delete_column: delete_condition.map(|condition| condition.column.clone()),
        delete_markers: delete_condition.map(DeleteCondition::list_marker_texts).unwrap_or_default(),
        max_rejected: pipeline.max_rejected,
        ..Options::default()
    };
    add_child_options(pipeline, &mut options);
    options
}

fn list_declared_columns(pipeline: &Pipeline) -> Vec<DeclaredColumn> {
    let mut declared: Vec<_> =
        pipeline.columns.iter().map(|(name, options)| options.to_declared_column(name)).collect();
    for name in
        pipeline.raw.key.iter().map(|name| normalize_name(name)).chain(pipeline.write_mode.get_order_columns().to_vec())
    {
        match declared.iter_mut().find(|column| column.name == name) {
            Some(column) => column.must_exist = true,
            None if column_names::METADATA.contains(&name.as_str()) => {}
            None => declared.push(DeclaredColumn { name, must_exist: true, ..DeclaredColumn::default() }),
        }
    }
    // Declaring the column selects it. It is not required, because a full load has no operation.
    let delete_column = pipeline.write_mode.get_delete_condition().map(|condition| condition.column.clone());
    if let Some(name) = delete_column.filter(|name| declared.iter().all(|column| column.name != *name)) {
        declared.push(DeclaredColumn { name, ..DeclaredColumn::default() });
    }
    declared
}

/// Adds the child tables to `options`, which are those of the parent.
fn add_child_options(pipeline: &Pipeline, options: &mut Options) {
    if pipeline.child_tables.is_empty() {
        return;
    }
    let mode = pipeline.write_mode.get_kind();
    let mut parent_key: Vec<String> = pipeline.raw.key.iter().map(|name| normalize_name(name)).collect();
    // A child already has its parent's metadata.
    parent_key.retain(|name| !column_names::METADATA.contains(&name.as_str()));
    // The key of `replace` identifies a partition, and not a record.
    if (parent_key.is_empty() || mode == Mode::Replace) && !parent_key.iter().any(|name| name == DEFAULT_KEY) {
        parent_key.push(DEFAULT_KEY.to_owned());
    }
    options.hashes_children = mode == Mode::Scd2 || (mode == Mode::Append && pipeline.source.can_repeat_records());
    options.transforms.protected_fields.extend(list_moved_fields(pipeline, None));
    let build_options = |child: &ChildTable| {
        let mut options = Options { parent_key: parent_key.clone(), ..build_convert_options(&child.pipeline, None) };
        options.transforms.protected_fields.extend(list_moved_fields(pipeline, Some(child)));
        ChildOptions { table: child.get_name().to_owned(), path: child.path.clone(), options }
    };
    options.children = pipeline.child_tables.iter().map(build_options).collect();
}

/// Lists the arrays that child tables receive from the elements of `enclosing`, or from the records if it is `None`.
fn list_moved_fields(pipeline: &Pipeline, enclosing: Option<&ChildTable>) -> Vec<ProtectedField> {
    let build_field = |child: &ChildTable| {
        let (path, spelling_check) = match enclosing {
            None => (child.path.as_str(), SpellingCheck::SimilarNames),
            Some(enclosing) => (strip_path_prefix(&child.path, &enclosing.path)?, SpellingCheck::None),
        };
        let protection = Protection::ChildTable { table: child.get_name().to_owned() };
        (!path.is_empty()).then(|| ProtectedField { path: path.to_owned(), protection, spelling_check })
    };
    pipeline.child_tables.iter().filter_map(build_field).collect()
}
