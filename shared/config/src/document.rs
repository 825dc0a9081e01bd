//! Searches and edits a parsed TOML document. Its keys and values keep their byte offsets, for error messages.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Returns the byte offset of the key `name`, and its value.
pub fn find_entry<'a, 'i>(table: &'a DeTable<'i>, name: &str) -> Option<(usize, &'a DeValue<'i>)> {
    let (key, value) = table.get_key_value(name)?;
    Some((key.span().start, value.get_ref()))
}

pub fn find_table<'a, 'i>(table: &'a DeTable<'i>, name: &str) -> Option<&'a DeTable<'i>> {
    find_entry(table, name)?.1.as_table()
}

pub fn find_table_mut<'a, 'i>(table: &'a mut DeTable<'i>, name: &str) -> Option<&'a mut DeTable<'i>> {
    as_table_mut(table.get_mut(name)?)
}

pub fn as_table_mut<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Option<&'a mut DeTable<'i>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}

/// Returns the byte offset of the dotted `path` in the document, or of its longest prefix that is present.
pub fn find_offset(table: &DeTable, path: &str) -> Option<usize> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    let (offset, value) = find_entry(table, first)?;
    value.as_table().and_then(|inner| find_offset(inner, rest)).or(Some(offset))
}

/// Merges tables recursively. Any other value of `overrides` replaces that of `base`.
pub fn merge_tables<'i>(base: &mut DeTable<'i>, overrides: DeTable<'i>) {
    for (key, value) in overrides {
        match (base.get_mut(&key).and_then(as_table_mut), value.get_ref()) {
            (Some(base), DeValue::Table(overrides)) => merge_tables(base, overrides.clone()),
            _ => {
                base.remove(&key);
                base.insert(key, value);
            }
        }
    }
}

/// Adds `distance` to every byte offset in `table`.
pub fn shift_offsets(table: DeTable<'_>, distance: usize) -> DeTable<'_> {
    let entries = table.into_iter();
    entries.map(|(key, value)| (shift_span(key, distance, |key| key), shift_value(value, distance))).collect()
}

fn shift_value(value: Spanned<DeValue<'_>>, distance: usize) -> Spanned<DeValue<'_>> {
    shift_span(value, distance, |value| match value {
        DeValue::Table(table) => DeValue::Table(shift_offsets(table, distance)),
        DeValue::Array(array) => DeValue::Array(array.into_iter().map(|item| shift_value(item, distance)).collect()),
        scalar => scalar,
    })
}

fn shift_span<T>(spanned: Spanned<T>, distance: usize, shift_content: impl FnOnce(T) -> T) -> Spanned<T> {
    let span = spanned.span();
    Spanned::new(span.start + distance..span.end + distance, shift_content(spanned.into_inner()))
}
