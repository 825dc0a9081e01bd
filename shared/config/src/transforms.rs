//! Translates `flatten`, `exclude` and the column transforms into the options of the converter.

use std::collections::BTreeMap;

use snowchute_model::column_names::normalize_name;
use snowchute_model::{ColumnTransform, ProtectedField, Protection, SpellingCheck, TransformOptions};

use crate::columns::ColumnOptions;

/// The result has no secrets, because they are read from the secret store for each load. `has_many_tables`
/// is true if the options apply to several tables, of which only some need have each protected field.
pub fn build_transform_options(
    flatten: usize,
    exclude: &[String],
    columns: &BTreeMap<String, ColumnOptions>,
    has_many_tables: bool,
) -> TransformOptions {
    let spelling_check = if has_many_tables { SpellingCheck::SimilarNames } else { SpellingCheck::Required };
    let build_exclusion =
        |path: &String| ProtectedField { path: path.clone(), protection: Protection::Exclude, spelling_check };
    let mut protected_fields: Vec<_> = exclude.iter().map(build_exclusion).collect();
    for (name, options) in columns {
        let Some(transform) = get_transform(options) else { continue };
        let paths = options.list_source_paths(name);
        // A source is expected to have only one of several aliases.
        let spelling_check = if paths.len() > 1 { SpellingCheck::SimilarNames } else { spelling_check };
        protected_fields.extend(paths.iter().map(|path| ProtectedField {
            path: path.clone(),
            protection: Protection::Transform { column: normalize_name(name), transform: transform.clone() },
            spelling_check,
        }));
    }
    TransformOptions { flatten, protected_fields, secrets: BTreeMap::new() }
}

fn get_transform(options: &ColumnOptions) -> Option<ColumnTransform> {
    options.hash.as_ref().map(|key| ColumnTransform::Hash { secret: key.secret.clone() })
}
