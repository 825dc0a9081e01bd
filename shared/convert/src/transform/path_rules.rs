//! The paths that the options name, and what each does to the field that it matches.

use foldhash::HashSet;
use snowchute_model::column_names::normalize_name;
use snowchute_model::{DeclaredColumn, Options};

#[derive(Clone, Copy)]
pub enum Action {
    /// The field is the protected field at this index of the options.
    Protect(usize),
    /// The field is the only `from` of a column, to which the schema binds it.
    Extract,
    /// The field is at index `rank` in the `from` of the aliased column at index `column`.
    Alias { column: usize, rank: usize },
}

/// A path of the options, of which a field and its ancestors have matched all but `remainder`.
#[derive(Clone, Copy)]
pub struct PathRule<'a> {
    pub path: &'a str,
    pub remainder: &'a str,
    pub action: Action,
}

impl PathRule<'_> {
    pub fn is_protection(&self) -> bool {
        matches!(self.action, Action::Protect(_))
    }

    pub fn get_next_segment(&self) -> &str {
        self.remainder.split('.').next().unwrap_or_default()
    }
}

pub fn iter_aliased_columns(options: &Options) -> impl Iterator<Item = &DeclaredColumn> {
    options.declared.iter().filter(|column| column.from.len() > 1)
}

/// Returns the rules for a record. A `from` that is one top-level name needs none, since it only renames a field.
pub fn list_rules(options: &Options) -> Vec<PathRule<'_>> {
    let protected_fields = options.transforms.protected_fields.iter().enumerate();
    let protections = protected_fields.map(|(index, field)| (&field.path, Action::Protect(index)));
    let extractions = options.declared.iter().filter_map(|column| match &column.from[..] {
        [path] if path.contains('.') => Some((path, Action::Extract)),
        _ => None,
    });
    let aliases = iter_aliased_columns(options).enumerate().flat_map(|(column, declared)| {
        declared.from.iter().enumerate().map(move |(rank, path)| (path, Action::Alias { column, rank }))
    });
    let rules = protections.chain(extractions).chain(aliases);
    rules.map(|(path, action)| PathRule { path, remainder: path, action }).collect()
}

/// Returns the normalized names of the fields that `columns`, `select` or the write mode requests as single columns.
pub fn collect_requested_names(options: &Options) -> HashSet<String> {
    let declared_names: HashSet<&String> = options.declared.iter().map(|column| &column.name).collect();
    let declared = options.declared.iter().filter(|column| column.from.len() <= 1);
    let selected = options.select.iter().filter(|name| !declared_names.contains(name));
    declared.flat_map(DeclaredColumn::get_source_paths).chain(selected).map(|name| normalize_name(name)).collect()
}
