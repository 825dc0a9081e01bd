//! The fields of a load, the layouts of its staged files, and how the schemas of its batches are merged.

use foldhash::HashMap;
use snowchute_model::{ChildOptions, LocaleFormat, Options, SourceField, column_names};

use super::binding;
use super::binding::Binding;
use super::field::Field;
use super::inference::InferenceState;
use super::locale_inference::{infer_locale, is_in_file};
use super::path_evidence::PathEvidence;
use super::physical_type::PhysicalType;

/// The columns of the staged files of a table, without the metadata columns.
pub type Layout = Vec<(String, PhysicalType)>;

/// The fields of a load, in order of first occurrence.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub fields: Vec<Field>,
    indices: HashMap<SourceField, usize>,
    /// The number of leading `fields` that have a binding.
    bound_count: usize,
    /// Indexed like the protected fields of the options.
    pub(super) path_evidence: Vec<PathEvidence>,
}

impl Schema {
    pub fn find_field(&self, source_field: &SourceField) -> Option<usize> {
        self.indices.get(source_field).copied()
    }

    /// Returns the index of the field for `source_field`, and adds the field if it is new.
    pub fn find_or_add_field(&mut self, source_field: &SourceField) -> usize {
        self.find_field(source_field).unwrap_or_else(|| {
            let binding = Binding::default();
            self.fields.push(Field {
                source_field: source_field.clone(),
                binding,
                inference: InferenceState::default(),
            });
            self.indices.insert(source_field.clone(), self.fields.len() - 1);
            self.fields.len() - 1
        })
    }

    /// Binds any new fields to columns. Returns whether some field's constraints changed, which resets its inference
    /// state.
    pub fn bind_fields(&mut self, options: &Options) -> bool {
        if self.bound_count == self.fields.len() {
            return false;
        }
        self.bound_count = self.fields.len();
        let bindings =
            binding::bind_fields(&self.fields.iter().map(|field| &field.source_field).collect::<Vec<_>>(), options);
        let mut has_changed = false;
        for (field, binding) in self.fields.iter_mut().zip(bindings) {
            if field.binding.constraints != binding.constraints {
                field.inference = InferenceState::from_constraints(&binding.constraints);
                has_changed = true;
            }
            field.binding = binding;
        }
        has_changed
    }

    /// Sets each field's locale from all of the fields and the table. Returns whether some field's encoding changed.
    pub fn update_locale(&mut self, options: &Options) -> bool {
        let locale = infer_locale(&self.fields, options);
        let mut has_changed = false;
        for field in &mut self.fields {
            let locale = if is_in_file(&field.source_field) { locale } else { locale.to_configured() };
            if field.inference.locale == locale {
                continue;
            }
            let get_encoding =
                |field: &Field| (field.infer_type(options).physical_type, field.get_effective_locale_format(options));
            let previous_encoding = get_encoding(field);
            field.inference.locale = locale;
            has_changed |= get_encoding(field) != previous_encoding;
        }
        has_changed
    }

    /// Merges the schema of another batch into this one. Returns whether both were decoded under the constraints and
    /// locale formats that hold after the merge.
    pub fn merge_schema(&mut self, other: &Self, options: &Options) -> bool {
        self.merge_path_evidence(&other.path_evidence);
        let previous_count = self.fields.len();
        let mut used_formats: Vec<_> =
            self.fields.iter().map(|field| field.get_effective_locale_format(options)).enumerate().collect();
        let indices: Vec<usize> =
            other.fields.iter().map(|field| self.find_or_add_field(&field.source_field)).collect();
        for (&index, other_field) in indices.iter().zip(&other.fields).filter(|(index, _)| **index >= previous_count) {
            self.fields[index].binding = other_field.binding.clone();
        }
        let mut is_consistent = !self.bind_fields(options);
        for (index, other_field) in indices.into_iter().zip(&other.fields) {
            used_formats.push((index, other_field.get_effective_locale_format(options)));
            match &mut self.fields[index] {
                field if field.binding.constraints == other_field.binding.constraints => {
                    field.inference.merge_state(&other_field.inference)
                }
                _ => is_consistent = false,
            }
        }
        self.update_locale(options);
        let is_current = |(index, used_format): (usize, Option<LocaleFormat>)| {
            used_format.is_none() || used_format == self.fields[index].get_effective_locale_format(options)
        };
        is_consistent && used_formats.into_iter().all(is_current)
    }

    pub fn merge_path_evidence(&mut self, path_evidence: &[PathEvidence]) {
        self.path_evidence.resize(self.path_evidence.len().max(path_evidence.len()), PathEvidence::default());
        self.path_evidence.iter_mut().zip(path_evidence).for_each(|(merged, other)| merged.merge_evidence(other));
    }

    /// Returns the index, column name and physical type of each selected field.
    pub fn iter_output_columns<'a>(
        &'a self,
        options: &'a Options,
    ) -> impl Iterator<Item = (usize, &'a str, PhysicalType)> {
        let selected = self.fields.iter().enumerate().filter(|(_, field)| field.binding.constraints.is_selected);
        selected.map(|(index, field)| (index, field.binding.name.as_str(), field.infer_type(options).physical_type))
    }

    /// Returns the layout of the table, followed by those of its children, which have `child_schemas`.
    pub fn list_layouts<'a>(&self, child_schemas: impl Iterator<Item = &'a Self>, options: &Options) -> Vec<Layout> {
        let build_child_layout = |(schema, child): (&Self, &ChildOptions)| {
            let key = self.iter_key_columns(child, options);
            let key = key.map(|(_, name, physical_type)| (column_names::format_parent_name(name), physical_type));
            key.chain(schema.build_layout(&child.options)).collect()
        };
        let child_layouts = child_schemas.zip(&options.children).map(build_child_layout);
        [self.build_layout(options)].into_iter().chain(child_layouts).collect()
    }

    /// Iterates over the output columns that the rows of `child` repeat, in the order of its `parent_key`.
    pub fn iter_key_columns<'a>(
        &'a self,
        child: &'a ChildOptions,
        options: &'a Options,
    ) -> impl Iterator<Item = (usize, &'a str, PhysicalType)> {
        let find_column = |key: &String| self.iter_output_columns(options).find(|(_, name, _)| name == key);
        child.options.parent_key.iter().filter_map(find_column)
    }

    fn build_layout(&self, options: &Options) -> Layout {
        let columns = self.iter_output_columns(options).map(|(_, name, physical_type)| (name, physical_type));
        let hash = options.hashes_children.then_some((column_names::CHILDREN_HASH, PhysicalType::Text));
        columns.chain(hash).map(|(name, physical_type)| (name.to_owned(), physical_type)).collect()
    }
}
