//! The capture values that select one table of a pipeline whose `table` has placeholders.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::column_names::to_nfc;

/// The placeholder for a sheet's complete name.
pub const SHEET_CAPTURE: &str = "sheet";

/// Selects the files, members and sheets of one table by their captures. The default selects all of them.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The name and value of each placeholder.
    pub values: Vec<(String, String)>,
    pub aliases: Aliases,
}

impl Route {
    /// Returns whether no capture differs from the placeholder of its name.
    pub fn matches_captures(&self, captures: &[(String, String)]) -> bool {
        captures.iter().all(|(name, text)| {
            self.find_value(name).is_none_or(|expected| self.aliases.resolve_value(text) == expected)
        })
    }

    pub fn find_value(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(placeholder, _)| placeholder == name).map(|(_, value)| value.as_str())
    }

    /// Returns the `captures` that become columns. Those that name the table would be constant, and could displace a
    /// field of the same name.
    pub fn list_column_captures(&self, captures: &[(String, String)]) -> Vec<(String, String)> {
        captures.iter().filter(|(name, _)| self.find_value(name).is_none()).cloned().collect()
    }
}

/// The value of `table_aliases`, which replaces captured values before they select a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aliases(Arc<BTreeMap<String, String>>);

impl Aliases {
    pub fn new(aliases: &BTreeMap<String, String>) -> Self {
        Self(Arc::new(aliases.iter().map(|(text, alias)| (to_nfc(text).into(), to_nfc(alias).into())).collect()))
    }

    pub fn iter_pairs(&self) -> impl Iterator<Item = [&str; 2]> {
        self.0.iter().map(|(text, alias)| [text.as_str(), alias])
    }

    /// Returns the alias of `text`, or else `text`, in NFC.
    pub fn resolve_value(&self, text: &str) -> String {
        let text = to_nfc(text);
        self.0.get(&*text).cloned().unwrap_or_else(|| text.into_owned())
    }
}
