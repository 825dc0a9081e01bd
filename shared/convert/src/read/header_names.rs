//! Converts header names to source fields, and compares them with the names that are already known.

use foldhash::{HashMap, HashSet};
use snowchute_model::{DeclaredColumn, FieldOrigin, Options, SourceField, column_names};

use super::sample_row::{count_non_blank, is_non_blank};

/// The case-folded header names of the columns that exist in the table or are declared in the config.
#[derive(Default)]
pub struct KnownNames(HashSet<String>);

impl KnownNames {
    pub fn new(options: &Options) -> Self {
        let table_names =
            options.table.iter().map(|column| column.source_field.as_ref().map_or(&column.name, |key| &key.text));
        let declared_names = options.declared.iter().flat_map(DeclaredColumn::get_source_paths);
        let protected_names = options.transforms.protected_fields.iter().map(|field| &field.path);
        Self(
            table_names
                .chain(declared_names)
                .chain(protected_names)
                .map(|name| column_names::fold_name(name))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the fraction of the non-blank cells of `row` that are known names.
    pub fn compute_match_fraction(&self, row: &[String]) -> f32 {
        if self.0.is_empty() {
            return 0.0;
        }
        let match_count =
            row.iter().filter(|cell| is_non_blank(cell) && self.0.contains(&column_names::fold_name(cell))).count();
        match_count as f32 / count_non_blank(row).max(1) as f32
    }
}

/// Builds a key for each cell of `header`. Blank names become positional keys, and duplicate names are numbered.
pub fn build_header_keys(header: &[String]) -> Vec<SourceField> {
    let mut name_counts: HashMap<&str, u16> = HashMap::default();
    let mut keys = Vec::with_capacity(header.len());
    for (index, cell) in header.iter().map(|cell| cell.trim()).enumerate() {
        let occurrence = *name_counts.entry(cell).and_modify(|count| *count = count.saturating_add(1)).or_default();
        keys.push(if cell.is_empty() {
            SourceField::from_position(index)
        } else {
            SourceField { occurrence, ..SourceField::new(FieldOrigin::Record, cell) }
        });
    }
    keys
}
