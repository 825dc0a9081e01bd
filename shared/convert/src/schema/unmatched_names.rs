//! Finds a name in `select` or `from` that matches nothing, which is usually a typo.

use snowchute_model::row_data::mark_row_data;
use snowchute_model::{Diagnostic, FieldOrigin, Options, column_names};

use super::field::Field;
use super::load_schema::Schema;
use super::physical_type::PhysicalType;

const MAX_LISTED_NAMES: usize = 30;

/// Returns whether only captures, required columns such as the key, and the column of `delete_when` have values.
pub fn has_only_key_values(schema: &Schema, options: &Options) -> bool {
    let is_allowed = |field: &Field| {
        let name = &field.binding.name;
        field.source_field.origin == FieldOrigin::Capture
            || options.delete_column.as_ref() == Some(name)
            || options.declared.iter().any(|column| column.must_exist && column.name == *name)
            || field.infer_type(options).physical_type == PhysicalType::Null
    };
    schema.fields.iter().all(is_allowed)
}

/// Fails if `select` or a `from` names a column that neither the load nor the table has.
pub fn check_configured_names(schema: &Schema, options: &Options) -> Result<(), Diagnostic> {
    let exists = |name: &String| {
        column_names::METADATA.contains(&name.as_str())
            || schema.fields.iter().any(|field| field.binding.name == *name)
            || options.table.iter().any(|column| column.name == *name)
    };
    for column in options.declared.iter().filter(|column| !exists(&column.name)) {
        if let Some(from) = column.from.first() {
            let suggestion = suggest_name(from, schema.fields.iter().map(|field| field.source_field.text.as_str()));
            return Err(format!(
                "`columns.{}.from` is `{}`, which matches no field{suggestion}. If only some sources have the \
                 field, load one of them first",
                column.name,
                column.from.join("` or `")
            )
            .into());
        }
    }
    let is_declared = |name: &String| options.declared.iter().any(|column| column.name == *name);
    let Some(name) = options.select.iter().find(|name| !is_declared(name) && !exists(name)) else { return Ok(()) };
    let suggestion = suggest_name(name, schema.fields.iter().map(|field| field.binding.name.as_str()));
    Err(format!(
        "`select` has `{name}`, which matches no column{suggestion}. If only some sources have the column, give it \
         a type in `columns`"
    )
    .into())
}

/// Returns a parenthesized clause with the one of `candidates` that is most similar to `name`, or a list of them if
/// none is similar.
fn suggest_name<'a>(name: &str, candidates: impl Iterator<Item = &'a str> + Clone) -> String {
    let compute_similarity =
        |candidate: &str| strsim::jaro_winkler(&column_names::fold_name(name), &column_names::fold_name(candidate));
    let scored = candidates.clone().map(|candidate| (compute_similarity(candidate), candidate));
    match scored.max_by(|left, right| left.0.total_cmp(&right.0)) {
        Some((similarity, nearest)) if similarity > 0.8 => format!(" (did you mean `{nearest}`?)"),
        _ => format!(" (it has {})", mark_row_data(&candidates.take(MAX_LISTED_NAMES).collect::<Vec<_>>().join(", "))),
    }
}
