//! Binds each source field of a load to a column. The result depends on all of the fields, and never on their values.

use foldhash::{HashMap, HashSet};
use snowchute_model::field_path::strip_key;
use snowchute_model::{Column, ColumnType, FieldOrigin, Options, SourceField, column_names, normalize_field_key};

use super::constraints::{ColumnConstraints, TypeConstraint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    pub name: String,
    pub constraints: ColumnConstraints,
    /// The name of this field's column, if a required capture was bound to it instead. Their values must then be equal.
    pub shadowing_capture: Option<String>,
}

pub fn bind_fields(source_fields: &[&SourceField], options: &Options) -> Vec<Binding> {
    let table: HashMap<&str, &Column> = options.table.iter().map(|column| (column.name.as_str(), column)).collect();
    let selected: HashSet<&String> = options.select.iter().collect();
    let declared: HashMap<&String, _> = options.declared.iter().map(|column| (&column.name, column)).collect();
    let is_required = |name: &String| declared.get(name).is_some_and(|column| column.must_exist);
    let column_names = assign_column_names(source_fields, options, &table);
    let captured = column_names
        .iter()
        .zip(source_fields)
        .filter(|(name, source_field)| source_field.origin == FieldOrigin::Capture && is_required(name));
    let required_captures: HashSet<String> = captured.map(|(name, _)| name.clone()).collect();
    let binding = |(name, source_field): (String, &&SourceField)| {
        let (stored, declared) = (table.get(name.as_str()), declared.get(&name));
        let stored_type = stored.and_then(|column| column.column_type);
        let type_constraint = match (declared.and_then(|column| column.column_type), stored_type) {
            (Some(ColumnType::TEXT), Some(limited @ ColumnType::Text(_))) => TypeConstraint::Exact(limited),
            (Some(declared), _) => TypeConstraint::Exact(declared),
            // Inference resumes from the state that the earlier loads stored.
            (None, Some(_)) if stored.is_some_and(|column| column.get_ambiguity().is_some()) => TypeConstraint::Infer,
            (None, Some(inferred)) if stored.is_some_and(|column| column.inferred) => TypeConstraint::Widen(inferred),
            (None, Some(user_defined)) => TypeConstraint::Fixed(user_defined),
            (None, None) => TypeConstraint::Infer,
        };
        let is_shadowed =
            !required_captures.is_empty() && source_field.origin == FieldOrigin::Record && declared.is_none();
        let shadowing_capture = is_shadowed
            .then(|| column_names::normalize_name(&source_field.text))
            .filter(|name| required_captures.contains(name));
        let is_redundant = shadowing_capture.is_some() && stored.is_none();
        let constraints = ColumnConstraints {
            type_constraint,
            is_selected: (selected.is_empty() && !is_redundant)
                || selected.contains(&name)
                || source_field.origin == FieldOrigin::Capture,
            must_exist: declared.is_some_and(|column| column.must_exist),
            not_null: declared.is_some_and(|column| column.not_null) || stored.is_some_and(|column| column.not_null),
            is_key: options.key.contains(&name),
            is_frozen: options.is_frozen,
            profile: stored.and_then(|column| column.profile),
            notation: stored.and_then(|column| column.notation),
        };
        Binding { name, constraints, shadowing_capture }
    };
    column_names.into_iter().zip(source_fields).map(binding).collect()
}

/// Assigns names in rounds, from the strictest match to the loosest, so that no field is bound to another's column.
fn assign_column_names(
    source_fields: &[&SourceField],
    options: &Options,
    table: &HashMap<&str, &Column>,
) -> Vec<String> {
    let mut ranked_indices: Vec<usize> = (0..source_fields.len()).collect();
    ranked_indices.sort_by_key(|&index| source_fields[index].origin);
    let mut assigned_names: Vec<Option<String>> = vec![None; source_fields.len()];
    // In SQLite, a column called `_rowid_` would shadow the row id.
    let mut used_names: HashSet<String> =
        column_names::METADATA.into_iter().chain(["_rowid_"]).map(str::to_owned).collect();
    used_names.extend(options.iter_derived_names());
    let mut run_round = |propose: &mut dyn FnMut(&SourceField, &HashSet<String>) -> Option<String>| {
        for &index in &ranked_indices {
            if assigned_names[index].is_none() {
                assigned_names[index] =
                    propose(source_fields[index], &used_names).filter(|name| used_names.insert(name.clone()));
            }
        }
    };

    run_round(&mut |source_field, _| (source_field.origin == FieldOrigin::Alias).then(|| source_field.text.clone()));

    let stored = || options.table.iter().filter_map(|column| Some((column.source_field.as_ref()?, &column.name)));
    let exact: HashMap<&SourceField, &String> = stored().collect();
    let renamed_columns = options.declared.iter().filter(|column| !column.from.is_empty());
    let renamed_names: HashSet<&String> = renamed_columns.clone().map(|column| &column.name).collect();
    let renames: Vec<_> =
        renamed_columns.filter(|column| column.from.len() == 1).map(|column| (&column.from[0], &column.name)).collect();
    // The path `customer.name` and the field `customer_name` are distinct where either may occur.
    let is_other_field = |from: &str, name: &String, field: &SourceField| match from.split_once('.') {
        Some((key, _)) if !field.text.contains('.') => {
            options.transforms.flatten > 0 || source_fields.iter().any(|field| strip_key(key, &field.text).is_some())
        }
        None if field.origin == FieldOrigin::Nested => exact.get(field).is_some_and(|stored| *stored != name),
        _ => false,
    };
    for normalize in [str::to_owned, column_names::fold_name, column_names::normalize_name]
        .into_iter()
        .filter(|_| !renames.is_empty())
    {
        let by_normalized_name: HashMap<String, _> =
            renames.iter().map(|rename| (normalize(rename.0), *rename)).collect();
        run_round(&mut |source_field, _| {
            let &(from, name) = by_normalized_name.get(&normalize(&source_field.text))?;
            (!is_other_field(from, name, source_field)).then(|| name.clone())
        });
    }

    run_round(&mut |source_field, _| exact.get(source_field).map(|name| (*name).clone()));
    let folded: HashMap<_, &String> =
        stored().rev().map(|(source_field, name)| (normalize_field_key(source_field), name)).collect();
    run_round(&mut |source_field, _| folded.get(&normalize_field_key(source_field)).map(|name| (*name).clone()));

    // A column that the user created has no source field yet, so it can match only by name.
    let is_available = |name: &String, used_names: &HashSet<String>| {
        let is_owned = table.get(name.as_str()).is_some_and(|column| column.source_field.is_some());
        !is_owned && !used_names.contains(name) && !renamed_names.contains(name)
    };
    let trim_underscores = |name: &str| name.trim_matches('_').to_owned();
    let user_defined: HashMap<String, &String> = options
        .table
        .iter()
        .filter(|column| column.source_field.is_none())
        .map(|column| (trim_underscores(&column.name), &column.name))
        .collect();
    run_round(&mut |source_field, used_names| {
        let name = column_names::normalize_name(&source_field.text);
        let user_defined = user_defined.get(&trim_underscores(&name)).filter(|_| !table.contains_key(name.as_str()));
        Some(user_defined.map_or(name, |user_defined| (*user_defined).clone()))
            .filter(|name| is_available(name, used_names))
    });
    let mut last_suffix: HashMap<String, u32> = HashMap::default();
    run_round(&mut |source_field, used_names| {
        let base = column_names::normalize_name(&source_field.text);
        let parent_name = (source_field.origin == FieldOrigin::Parent).then(|| format!("parent_{base}"));
        let suffix = last_suffix.entry(base.clone()).or_insert(1);
        let numbered = std::iter::repeat_with(|| {
            *suffix += 1;
            format!("{}_{suffix}", base.trim_end_matches('_'))
        });
        parent_name.into_iter().chain(numbered).find(|name| is_available(name, used_names))
    });
    assigned_names.into_iter().flatten().collect()
}
