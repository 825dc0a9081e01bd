//! The set of files in a directory's load, in the format that the ledger stores.

use std::collections::BTreeSet;

use snowchute_core::hash_parts;

/// The length of each of an item's two hashes. It is short because a directory's items must fit in one SQL request.
const HASH_LENGTH: usize = 8;

/// Has one item for each part: the hash of its name, followed by the hash of its content.
#[derive(PartialEq, Eq)]
pub struct PartSet<'a>(BTreeSet<&'a str>);

impl<'a> PartSet<'a> {
    /// Serialises pairs of a part's source name and content hash.
    pub fn serialize_parts<'p>(parts: impl IntoIterator<Item = (&'p str, &'p str)>) -> String {
        parts.into_iter().map(|(name, content_hash)| format_item(name, content_hash)).collect::<Vec<_>>().join(" ")
    }

    pub fn from_serialized(part_hashes: &'a str) -> Self {
        Self(part_hashes.split_whitespace().collect())
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.0.is_disjoint(&other.0)
    }

    pub fn has_part(&self, name: &str, content_hash: &str) -> bool {
        self.0.contains(format_item(name, content_hash).as_str())
    }

    /// Returns whether the set has a part called `name`, with any content.
    pub fn has_name(&self, name: &str) -> bool {
        let name_hash = format_item(name, "");
        self.0.range(name_hash.as_str()..).next().is_some_and(|item| item.starts_with(&name_hash))
    }
}

fn format_item(name: &str, content_hash: &str) -> String {
    format!("{}{}", &hash_parts(&[name])[..HASH_LENGTH], content_hash.get(..HASH_LENGTH).unwrap_or_default())
}
