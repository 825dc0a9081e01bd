//! The items of a run, one for each combination of `for_each` values.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use snowchute_config::{ForEachValues, hash_parts};
use snowchute_core::{Error, Result};

/// One combination of `for_each` values. A pipeline without `for_each` has one empty item.
#[derive(Clone, Default)]
pub struct Item {
    /// The names and values, in alphabetical order. They become columns.
    pub values: Vec<(String, String)>,
    /// The names and values of the `{NAME_end}` placeholders that are in use.
    pub window_ends: Vec<(String, String)>,
    /// The incremental listing that provided one of `values`.
    pub listing: Option<Arc<IncrementalListing>>,
}

/// The result of one request of a listing whose URL has `{cursor}`.
pub struct IncrementalListing {
    /// The key of its cursor in the incremental state.
    pub id: String,
    /// Its key in `for_each`.
    pub name: String,
    pub label: String,
    /// The greater of the stored cursor and the cursor values of the listed records.
    pub cursor: Option<String>,
    /// Whether the listed records lack `incremental.field`, so that the responses of their items must provide it.
    pub lacks_cursor_field: bool,
    /// A record that changed after this time may be missing from the listing.
    pub cursor_limit: Option<DateTime<Utc>>,
    /// The id of the checkpoint of its last page, which differs each time that the listing is requested.
    pub checkpoint_id: String,
}

impl Item {
    pub fn from_value(name: &str, value: String) -> Self {
        Self { values: vec![(name.to_owned(), value)], ..Self::default() }
    }

    /// Returns a label such as `region=eu, shop=7`.
    pub fn format_label(&self) -> String {
        self.values.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
    }

    /// Returns the item's id. Manifests store it, so the algorithm must never change.
    pub fn compute_id(&self) -> String {
        let parts: Vec<&str> = self.iter_placeholders().flat_map(|(name, value)| [name.as_str(), value]).collect();
        hash_parts(&parts)[..20].to_owned()
    }

    /// Iterates over the names and values of the item's placeholders.
    pub fn iter_placeholders(&self) -> impl Iterator<Item = &(String, String)> {
        self.values.iter().chain(&self.window_ends)
    }

    /// Returns the item that has only the values of `names`.
    pub fn select_values(&self, names: &[&String]) -> Self {
        let is_selected = |name: &str| names.iter().any(|selected| *selected == name);
        let window_ends =
            self.window_ends.iter().filter(|(name, _)| name.strip_suffix("_end").is_some_and(is_selected));
        let values = self.values.iter().filter(|(name, _)| is_selected(name));
        Self { values: values.cloned().collect(), window_ends: window_ends.cloned().collect(), listing: None }
    }

    fn combine_with(&self, other: &Self) -> Self {
        let merge_pairs = |left: &[(String, String)], right: &[(String, String)]| {
            left.iter().chain(right).cloned().collect::<BTreeMap<_, _>>().into_iter().collect()
        };
        Self {
            values: merge_pairs(&self.values, &other.values),
            window_ends: merge_pairs(&self.window_ends, &other.window_ends),
            listing: self.listing.clone().or_else(|| other.listing.clone()),
        }
    }
}

/// Removes all but the first of the items that have the same id.
pub fn remove_duplicates(items: &mut Vec<Item>) {
    let mut visited_ids = HashSet::new();
    items.retain(|item| visited_ids.insert(item.compute_id()));
}

/// Combines each of `items` with each of the items that `get_children` returns for it.
pub fn expand_items<'a>(items: &[Item], get_children: impl Fn(&Item) -> &'a [Item]) -> Result<Vec<Item>> {
    check_item_count(items.iter().map(|item| get_children(item).len()).sum())?;
    Ok(items.iter().flat_map(|item| get_children(item).iter().map(|child| item.combine_with(child))).collect())
}

pub fn check_item_count(item_count: usize) -> Result<()> {
    const MAX_COUNT: usize = ForEachValues::MAX_COUNT;
    match item_count > MAX_COUNT {
        true => {
            Err(Error::Retryable(format!("`for_each` produces more than {MAX_COUNT} requests; split the pipeline")))
        }
        false => Ok(()),
    }
}
