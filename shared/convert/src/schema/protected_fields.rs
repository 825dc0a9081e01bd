//! Checks that `exclude` and the column transforms apply to the intended fields, since otherwise cleartext is loaded.

use snowchute_model::column_names::normalize_name;
use snowchute_model::{Diagnostic, FieldOrigin, Options, ProtectedField, Protection, SpellingCheck, field_path};

use super::load_schema::Schema;
use super::path_evidence::PathEvidence;

/// What a load shows about the path of a protected field.
#[derive(Clone, Debug)]
pub enum PathCheck {
    /// The path matches a field. A later source of the table may therefore lack that field.
    Matched { path: String },
    /// The load must be refused for `reason`, unless the path matched in an earlier load of the table.
    Unmatched { path: String, reason: String },
}

impl Schema {
    /// Returns the result for each protected path that the load confirms or contradicts.
    pub fn list_path_checks(&self, options: &Options) -> Vec<PathCheck> {
        let check_path = |(field, evidence): (&ProtectedField, &PathEvidence)| {
            let path = field.path.clone();
            match field.spelling_check {
                SpellingCheck::None => None,
                _ if evidence.is_matched => Some(PathCheck::Matched { path }),
                SpellingCheck::Required if !evidence.has_siblings => None,
                SpellingCheck::SimilarNames if evidence.similar_path.is_none() => None,
                _ => Some(PathCheck::Unmatched { path, reason: self.describe_unmatched_path(field, evidence) }),
            }
        };
        options.transforms.protected_fields.iter().zip(&self.path_evidence).filter_map(check_path).collect()
    }

    /// Returns a note for each path that may be absent and is, if this is the table's first load.
    pub fn list_absent_path_notes(&self, options: &Options) -> Vec<Diagnostic> {
        let is_absent = |(field, evidence): &(&ProtectedField, &PathEvidence)| {
            field.spelling_check == SpellingCheck::SimilarNames && !evidence.is_matched && options.table.is_empty()
        };
        let absent_fields = options.transforms.protected_fields.iter().zip(&self.path_evidence).filter(is_absent);
        absent_fields
            .map(|(field, _)| format!("it has no field `{}`, which the pipeline names", field.path).into())
            .collect()
    }

    /// Returns whether a field that should be protected is probably being loaded under a misspelt name.
    pub fn has_misspelt_path(&self, options: &Options) -> bool {
        let is_unmatched = |check: &PathCheck| matches!(check, PathCheck::Unmatched { .. });
        let has_similar_path = |evidence: &PathEvidence| !evidence.is_matched && evidence.similar_path.is_some();
        (options.table.is_empty() || self.path_evidence.iter().any(has_similar_path))
            && self.list_path_checks(options).iter().any(is_unmatched)
    }

    /// The message lists no other fields, because they are cleartext if a file lacks its header.
    fn describe_unmatched_path(&self, field: &ProtectedField, evidence: &PathEvidence) -> String {
        let ProtectedField { path, protection, spelling_check } = field;
        let subject = match protection {
            Protection::Exclude => format!("`exclude` has `{path}`, which"),
            Protection::Transform { column, .. } => format!("`columns.{column}.hash` applies to `{path}`, which"),
            Protection::ChildTable { table } => format!("`child_tables.{table}` is `{path}`, which"),
        };
        let mut field_paths = self.fields.iter().map(|field| &field.source_field.text);
        let similar_path = evidence.similar_path.as_ref();
        let suggestion = similar_path.or_else(|| field_paths.find(|other| other.ends_with(&format!(".{path}"))));
        let suggestion = suggestion.map(|path| format!(" (did you mean `{path}`?)")).unwrap_or_default();
        let fix = match spelling_check {
            SpellingCheck::SimilarNames => "If the similar field should be loaded unchanged, declare it in `columns`",
            _ => "A nested field needs its dotted path. If only some sources have the field, load one of them first",
        };
        let risk = match protection {
            Protection::ChildTable { .. } => "the table would have no rows",
            _ => "its values could be loaded as cleartext",
        };
        format!("{subject} matches no field{suggestion}, so {risk}. {fix}")
    }

    /// Fails if a transformed column would be populated by a field that the transform does not apply to. That happens
    /// if the table or a loose match of `from` binds the field to the column.
    pub fn check_transformed_columns(&self, options: &Options) -> Result<(), Diagnostic> {
        for ProtectedField { path, protection, .. } in &options.transforms.protected_fields {
            let Protection::Transform { column, .. } = protection else { continue };
            let Some(field) = self.fields.iter().find(|field| field.binding.name == *column) else { continue };
            let name = &field.source_field.text;
            let is_transformed = match field.source_field.origin {
                FieldOrigin::Alias => true,
                FieldOrigin::Nested if !path.contains('.') => normalize_name(name) == normalize_name(path),
                FieldOrigin::Nested => name.split('.').try_fold(path.as_str(), field_path::strip_key) == Some(""),
                FieldOrigin::Capture => false,
                FieldOrigin::Record | FieldOrigin::Position | FieldOrigin::Parent => {
                    field_path::strip_key(path, name) == Some("")
                }
            };
            if !is_transformed {
                return Err(format!(
                    "the field `{name}` populates the column {column}, but `columns.{column}.hash` applies to \
                     `{path}`; add `{name}` to `columns.{column}.from`"
                )
                .into());
            }
        }
        Ok(())
    }
}
