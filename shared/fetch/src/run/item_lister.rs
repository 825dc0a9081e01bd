//! Expands `for_each` into the items of a run, and requests the listings that provide its values.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures::{StreamExt, TryStreamExt, stream};
use snowchute_config::template::{CURSOR, contains_placeholder};
use snowchute_config::{ForEachValues, ValueRange, ValueRequest, hash_parts};

use crate::cursor;
use crate::error::{FetchError, FetchResult};
use crate::fan_out::{IncrementalListing, Item, check_item_count, expand_items, remove_duplicates};
use crate::http::request::Request;
use crate::pagination::paginator::Paginator;
use crate::response::inspection_options::{FieldSelection, InspectionOptions};
use crate::response::page::ResponseOptions;
use crate::run::item_fetcher::ItemFetcher;
use crate::run::options::Overrides;
use crate::state::checkpoint::PageCheckpoint;

pub struct ItemList {
    pub items: Vec<Item>,
    /// Every request of the incremental listing, including those that listed no value.
    pub listings: Vec<Arc<IncrementalListing>>,
}

/// Returns every combination of `for_each` values. A preview returns only the first.
pub async fn list_items(fetcher: &ItemFetcher<'_>, overrides: &Overrides) -> FetchResult<ItemList> {
    let fetch = fetcher.feed.fetch;
    let mut list = ItemList { items: vec![Item::default()], listings: Vec::new() };
    for name in fetch.order_for_each_names() {
        let configured_values = &fetch.for_each[name];
        let end_name = fetch.find_window_end_name(name);
        let mut children = match (overrides.get(name).unwrap_or(configured_values), configured_values) {
            (ForEachValues::Request(listing), _) => {
                let parent_names = fetch.list_parent_names(configured_values);
                expand_listing(fetcher, &mut list, name, listing, &parent_names).await?;
                continue;
            }
            (ForEachValues::List(_), _) if end_name.is_some() => {
                let message = format!("`--set {name}` must be a range, because the request has `{{{name}_end}}`");
                return Err(snowchute_core::Error::Config(message).into());
            }
            (ForEachValues::List(values), _) => {
                values.iter().map(|value| Item::from_value(name, value.0.clone())).collect()
            }
            // A range from `--set` has no step, and is divided into windows of the configured length.
            (ForEachValues::Range(range), ForEachValues::Range(configured)) if end_name.is_some() => {
                list_windows(fetcher, name, end_name, &ValueRange { step: configured.step, ..range.clone() })?
            }
            (ForEachValues::Range(range), _) => list_windows(fetcher, name, None, range)?,
        };
        select_children(fetcher, &mut children);
        list.items = expand_items(&list.items, |_| &children)?;
    }
    Ok(list)
}

fn select_children(fetcher: &ItemFetcher, children: &mut Vec<Item>) {
    remove_duplicates(children);
    if fetcher.is_preview {
        children.truncate(1);
    }
}

fn list_windows(
    fetcher: &ItemFetcher,
    name: &str,
    end_name: Option<String>,
    range: &ValueRange,
) -> FetchResult<Vec<Item>> {
    let windows = range.list_windows(&fetcher.build_slot_variable()).map_err(FetchError::new_failure)?;
    let items = windows.into_iter().map(|window| Item {
        window_ends: Vec::from_iter(end_name.clone().map(|end_name| (end_name, window.end))),
        ..Item::from_value(name, window.start)
    });
    Ok(items.collect())
}

/// Requests `listing` once for each combination of the values of `parent_names`, and adds its values to `list`.
async fn expand_listing(
    fetcher: &ItemFetcher<'_>,
    list: &mut ItemList,
    name: &str,
    listing: &ValueRequest,
    parent_names: &[&String],
) -> FetchResult<()> {
    let mut parents: Vec<Item> = list.items.iter().map(|item| item.select_values(parent_names)).collect();
    remove_duplicates(&mut parents);
    let requests = stream::iter(parents).map(|parent| async move {
        fetch_listing(fetcher, name, listing, &parent).await.map(|result| (parent.compute_id(), result))
    });
    let mut results = requests.buffered(fetcher.feed.fetch.concurrency);
    let (mut children_by_parent, mut child_count) = (HashMap::new(), 0);
    while let Some((parent_id, ItemList { items, listings })) = results.try_next().await? {
        child_count += items.len();
        check_item_count(child_count)?;
        list.listings.extend(listings);
        children_by_parent.insert(parent_id, items);
    }
    list.items = expand_items(&list.items, |item| &children_by_parent[&item.select_values(parent_names).compute_id()])?;
    Ok(())
}

/// Fetches the pages of `listing` for `parent`, and returns an item for each of its values.
async fn fetch_listing(
    fetcher: &ItemFetcher<'_>,
    name: &str,
    listing: &ValueRequest,
    parent: &Item,
) -> FetchResult<ItemList> {
    let fetch = fetcher.feed.fetch;
    let incremental = fetch.incremental.as_ref().filter(|_| contains_placeholder(&listing.url, CURSOR));
    let id = hash_parts(&["listing", name, &parent.compute_id()])[..20].to_owned();
    let stored_cursor = fetcher.start.state.cursors.get(&id).cloned();
    let variables = fetcher.build_variables(parent, stored_cursor.as_deref())?;
    let cursor_field = incremental.map(|incremental| &incremental.field);
    let inspection = InspectionOptions {
        records: listing.records.as_ref(),
        paging: listing.paging.as_ref(),
        expect: listing.expect.as_ref(),
        field: FieldSelection::All { field: listing.field.as_ref(), cursor_field },
        ..InspectionOptions::default()
    };
    // The parent of a nested listing may have been deleted, like that of any other request.
    let empty_statuses = if parent.values.is_empty() { &[][..] } else { &fetch.empty_statuses };
    let paginator = Paginator {
        client: fetcher.client,
        checkpoint_store: fetcher.checkpoint_store,
        checkpoint_scope: "",
        item: parent,
        first_request: Request::build_get_request(&listing.url, fetch, &variables).map_err(FetchError::new_failure)?,
        options: ResponseOptions { inspection, empty_statuses, ..ResponseOptions::default() },
        destination: None,
        has_matched_records: &AtomicBool::new(false),
        is_preview: fetcher.is_preview,
    };
    let pages = paginator.fetch_all_pages().await?;
    let summary = incremental.map(|_| Arc::new(summarize_listing(id, name, parent, stored_cursor, &pages)));
    let values = pages.into_iter().flat_map(|page| page.values);
    let mut items = values.map(|value| Item { listing: summary.clone(), ..Item::from_value(name, value) }).collect();
    select_children(fetcher, &mut items);
    Ok(ItemList { items, listings: Vec::from_iter(summary) })
}

fn summarize_listing(
    id: String,
    name: &str,
    parent: &Item,
    stored_cursor: Option<String>,
    pages: &[PageCheckpoint],
) -> IncrementalListing {
    let parent_label = if parent.values.is_empty() { String::new() } else { format!(" of {}", parent.format_label()) };
    IncrementalListing {
        id,
        name: name.to_owned(),
        label: format!("for_each.{name}{parent_label}"),
        cursor: pages.iter().map(|page| page.cursor.clone()).fold(stored_cursor, cursor::select_max_cursor),
        lacks_cursor_field: pages.iter().any(|page| page.lacks_cursor_field),
        cursor_limit: pages.first().and_then(|page| page.cursor_limit),
        checkpoint_id: pages.last().map(|page| page.id.clone()).unwrap_or_default(),
    }
}
