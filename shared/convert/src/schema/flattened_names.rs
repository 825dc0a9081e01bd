//! The column names that `flatten` produces: their collisions, and the objects that have no column of their own.

use foldhash::{HashMap, HashSet};
use snowchute_model::column_names::normalize_name;
use snowchute_model::{Diagnostic, FieldOrigin, Options, SourceField};

use super::load_schema::Schema;

/// Fails if a flattened field and another field would have the same column name. Numbering them would make the
/// meaning of the name depend on which arrived first.
pub fn check_flattened_names(schema: &Schema, options: &Options) -> Result<(), Diagnostic> {
    if options.transforms.flatten == 0 {
        return Ok(());
    }
    let stored = options.table.iter().filter_map(|column| Some((&column.name, column.source_field.as_ref()?)));
    let loaded = schema.fields.iter().map(|field| (&field.binding.name, &field.source_field));
    let owners: HashMap<&String, &SourceField> = stored.chain(loaded).collect();
    let renamed: HashSet<&String> =
        options.declared.iter().filter(|column| !column.from.is_empty()).map(|column| &column.name).collect();
    let stored_names: HashSet<&String> = options.table.iter().map(|column| &column.name).collect();
    for field in &schema.fields {
        let (bound_name, field) = (&field.binding.name, &field.source_field);
        if renamed.contains(bound_name) || stored_names.contains(bound_name) || field.origin == FieldOrigin::Parent {
            continue;
        }
        let name = normalize_name(&field.text);
        let Some(owner) = owners.get(&name).filter(|_| *bound_name != name) else { continue };
        let is_flattened =
            field.origin == FieldOrigin::Nested || (owner.origin == FieldOrigin::Nested && !renamed.contains(&name));
        if is_flattened && (options.select.is_empty() || options.select.contains(&name)) {
            let (first, second) = (&owner.text, &field.text);
            return Err(format!(
                "with `flatten`, the fields `{first}` and `{second}` would both be the column {name}; rename one \
                 with `columns.NEW_NAME.from = \"{second}\"`, or combine them with `columns.{name}.from = \
                 [\"{first}\", \"{second}\"]`"
            )
            .into());
        }
    }
    Ok(())
}

/// Returns the paths of the objects whose fields are columns of the load or of the table.
pub fn collect_flattened_objects(schema: &Schema, options: &Options) -> HashSet<String> {
    let stored = options.table.iter().filter_map(|column| column.source_field.as_ref());
    let fields = schema.fields.iter().map(|field| &field.source_field).chain(stored);
    let paths = fields.filter(|field| field.origin == FieldOrigin::Nested).map(|field| &field.text);
    let parents = paths.flat_map(|path| path.match_indices('.').map(|(end, _)| path[..end].to_owned()));
    if options.transforms.flatten == 0 { HashSet::default() } else { parents.collect() }
}
