//! Validates a complete load, and summarizes it for the caller.

use snowchute_model::row_data::mark_row_data;
use snowchute_model::{
    ChildOptions, Column, ColumnType, Diagnostic, FieldOrigin, Hint, InvalidRow, Notation, Options, SourceField,
    column_names,
};

use crate::pass_result::PassResult;
use crate::schema::{
    PathCheck, PhysicalType, check_configured_names, check_flattened_names, collect_flattened_objects,
};

#[derive(Clone, Debug, Default)]
pub struct ConversionSummary {
    pub columns: Vec<ConvertedColumn>,
    /// The sum of the staged and rejected rows.
    pub rows_read: u64,
    pub rows_rejected: u64,
    /// Footer rows and repeated headers. They are not included in `rows_read`.
    pub rows_skipped: u64,
    pub first_invalid_rows: Vec<InvalidRow>,
    /// Notes for the user about how the input was read.
    pub notes: Vec<Diagnostic>,
    /// The caller must refuse the load if it has an unmatched path that no earlier load of the table matched.
    pub path_checks: Vec<PathCheck>,
    /// The detected options of the first file, as names and values.
    pub dialect: Vec<(&'static str, String)>,
    /// The number of complete passes over the input.
    pub pass_count: u32,
    /// The summary of each child table of the options. Its notes are among those of the parent.
    pub children: Vec<ConversionSummary>,
}

#[derive(Clone, Debug)]
pub struct ConvertedColumn {
    /// The definition that the table's column needs in order to hold the values.
    pub column: Column,
    /// `false` if the column holds only nulls.
    pub has_values: bool,
    /// The reason why the column is text, if the user might expect another type.
    pub text_reason: Option<String>,
}

/// Runs the checks that need the complete load: ambiguous types, unmatched names and missing columns.
pub(crate) fn validate_load(pass_result: &PassResult, options: &Options) -> Result<(), Diagnostic> {
    validate_table(pass_result, options)?;
    pass_result.children.iter().zip(&options.children).try_for_each(|(result, child)| {
        validate_table(result, &child.options).map_err(|cause| qualify_child_diagnostic(child, cause))
    })
}

fn qualify_child_diagnostic(child: &ChildOptions, diagnostic: Diagnostic) -> Diagnostic {
    child.qualify_diagnostic(diagnostic).add_prefix(format_args!("the child table {}", child.table))
}

fn validate_table(pass_result: &PassResult, options: &Options) -> Result<(), Diagnostic> {
    let fields = &pass_result.schema.fields;
    pass_result.schema.check_types(options)?;
    let declared = options.declared.iter().filter(|column| column.must_exist).map(|column| &column.name);
    let mut required_names =
        declared.chain(options.table.iter().filter(|column| column.not_null).map(|column| &column.name));
    let has_rows = pass_result.rows_read > pass_result.rows_rejected;
    let is_known = |name: &String| {
        fields.iter().any(|field| field.binding.name == *name)
            || options.iter_derived_names().any(|derived| derived == *name)
    };
    if has_rows && !pass_result.must_repeat {
        for check in pass_result.list_path_checks(options).into_iter().filter(|_| options.table.is_empty()) {
            if let PathCheck::Unmatched { reason, .. } = check {
                return Err(reason.into());
            }
        }
        if !pass_result.has_only_deletes() {
            check_configured_names(&pass_result.schema, options)?;
        }
        check_flattened_names(&pass_result.schema, options)?;
    }
    match required_names.find(|name| has_rows && !pass_result.must_repeat && !is_known(name)) {
        Some(name) => {
            let actual_names: Vec<&str> = fields.iter().take(30).map(|field| field.binding.name.as_str()).collect();
            Err(format!(
                "it lacks the column {name}, which is a key or is required; it has {}",
                mark_row_data(&actual_names.join(", "))
            )
            .into())
        }
        None if has_rows && !fields.is_empty() && pass_result.schema.iter_output_columns(options).next().is_none() => {
            Err("it has none of the columns in `select`".into())
        }
        None => Ok(()),
    }
}

pub(crate) fn build_summary(pass_result: PassResult, options: &Options, pass_count: u32) -> ConversionSummary {
    let has_rows = pass_result.rows_read > pass_result.rows_rejected;
    let path_checks = if has_rows { pass_result.list_path_checks(options) } else { Vec::new() };
    let PassResult {
        schema,
        text_diagnostics,
        rows_read,
        rows_rejected,
        rows_skipped,
        first_invalid_rows,
        mut notes,
        children,
        ..
    } = pass_result;
    notes.extend(schema.list_absent_path_notes(options));
    let (mut columns, flattened_objects) = (Vec::new(), collect_flattened_objects(&schema, options));
    for (field, text_diagnostics) in schema.fields.into_iter().zip(text_diagnostics) {
        let inferred_type = field.infer_type(options);
        let (name, constraints) = (field.binding.name.clone(), field.binding.constraints);
        let has_values = inferred_type.physical_type != PhysicalType::Null;
        // A separator at the end of each row makes a column with no name and no values, and so does a flattened object.
        let is_placeholder = field.source_field.origin == FieldOrigin::Position
            || (flattened_objects.contains(&field.source_field.text)
                && options.declared.iter().all(|column| column.name != name));
        if !constraints.is_selected || (is_placeholder && !has_values) {
            continue;
        }
        let (note, text_reason) = field.explain_type(inferred_type, &text_diagnostics);
        notes.extend(note);
        let profile = field.inference.get_profile(&constraints, inferred_type);
        let notation =
            Notation::merge_notations(constraints.notation, field.inference.get_notation(&constraints, inferred_type));
        let (source_field, column_type, inferred) = (
            Some(field.source_field),
            inferred_type.column_type,
            constraints.type_constraint.get_fixed_type().is_none(),
        );
        let column = Column { name, source_field, column_type, inferred, profile, notation, ..Column::default() };
        columns.push(ConvertedColumn { column, has_values, text_reason });
    }
    let mut child_summaries = Vec::new();
    for (result, child) in children.into_iter().zip(&options.children) {
        let mut summary = build_summary(result, &child.options, pass_count);
        summary.columns.splice(..0, list_key_columns(&columns, child));
        notes.retain(|note| !note.hints.contains(&Hint::set_option("records", child.path.as_str())));
        notes.extend(summary.notes.drain(..).map(|note| qualify_child_diagnostic(child, note)));
        child_summaries.push(summary);
    }
    columns.extend(options.hashes_children.then(build_hash_column));
    ConversionSummary {
        children: child_summaries,
        columns,
        rows_read,
        rows_rejected,
        rows_skipped,
        first_invalid_rows,
        notes,
        path_checks,
        dialect: Vec::new(),
        pass_count,
    }
}

/// Lists the columns of `child` that repeat some of `parent_columns`. The source field of each names the parent's column.
fn list_key_columns(parent_columns: &[ConvertedColumn], child: &ChildOptions) -> Vec<ConvertedColumn> {
    let build_column = |name: &String| {
        let parent = parent_columns.iter().find(|parent| parent.column.name == *name)?;
        let column = Column {
            name: column_names::format_parent_name(name),
            source_field: Some(SourceField::new(FieldOrigin::Parent, name)),
            column_type: parent.column.column_type,
            inferred: true,
            ..Column::default()
        };
        Some(ConvertedColumn { column, ..parent.clone() })
    };
    child.options.parent_key.iter().filter_map(build_column).collect()
}

/// Like a capture, the hash is not a field of the source.
fn build_hash_column() -> ConvertedColumn {
    let name = column_names::CHILDREN_HASH;
    let source_field = Some(SourceField::new(FieldOrigin::Capture, name));
    let column =
        Column { name: name.to_owned(), source_field, column_type: Some(ColumnType::TEXT), ..Column::default() };
    ConvertedColumn { column, has_values: true, text_reason: None }
}
