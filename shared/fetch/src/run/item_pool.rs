//! Fetches the items of a run concurrently, within `concurrency` and `max_failed`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::stream::FuturesUnordered;
use futures::{StreamExt, future};
use snowchute_core::Error;

use crate::cursor::select_max_cursor;
use crate::error::{FetchError, FetchResult};
use crate::fan_out::{IncrementalListing, Item};
use crate::run::item_fetcher::ItemFetcher;
use crate::run::item_lister::{ItemList, list_items};
use crate::run::options::FetchOptions;
use crate::state::slot_manifests::FetchedItem;

const MAX_QUOTED_FAILURES: usize = 3;
/// If this many items lack `records` before any item has it, the path is treated as incorrect.
const MAX_DEFERRED_ITEMS: usize = 100;

pub struct PoolResult {
    /// In the order of the `for_each` values.
    pub fetched_items: Vec<FetchedItem>,
    /// The requests of the incremental listing, with the cursors that they have if no item is missing.
    pub listings: Vec<FetchedItem>,
    /// Describes the items that failed, if any did.
    pub failure_summary: Option<String>,
}

/// Fetches the items that no manifest has yet. Fails if more than `max_failed` of them fail. An item that lacks
/// `records` is deferred, and is fetched again once another item shows that the path is correct.
pub async fn fetch_missing_items(item_fetcher: &ItemFetcher<'_>, options: &FetchOptions) -> FetchResult<PoolResult> {
    let fetch = item_fetcher.feed.fetch;
    let ItemList { mut items, listings } = list_items(item_fetcher, &options.overrides).await?;
    items.retain(|item| !item_fetcher.start.manifests.contains_item(&item.compute_id()));
    // A full refresh replaces the rows of every value, so none may be missing.
    let max_failed = if options.full_refresh { 0 } else { fetch.max_failed };
    let (mut pending, mut in_flight) = (VecDeque::from_iter(0..items.len()), FuturesUnordered::new());
    let (mut fetched_items, mut failures, mut deferred) = (Vec::new(), Vec::new(), Vec::new());
    let mut fatal_error = None;
    loop {
        if item_fetcher.has_matched_records.load(Ordering::Relaxed) {
            pending.extend(deferred.drain(..).map(|(index, _)| index));
        }
        // Requests in flight are allowed to finish, because they would otherwise have to be repeated.
        let may_start = fatal_error.is_none() && failures.len() <= max_failed && deferred.len() < MAX_DEFERRED_ITEMS;
        while may_start && in_flight.len() < fetch.concurrency {
            let Some(index) = pending.pop_front() else { break };
            in_flight.push(future::join(future::ready(index), item_fetcher.fetch_item(&items[index])));
        }
        match in_flight.next().await {
            Some((index, Ok(item))) => fetched_items.push((index, item)),
            Some((index, Err(FetchError::MissingRecords(reason)))) => deferred.push((index, reason)),
            Some((_, Err(error @ (FetchError::Failed(_) | FetchError::Rejected { .. })))) => {
                failures.push(error.into())
            }
            Some((_, Err(error))) => fatal_error = fatal_error.or(Some(error)),
            None => break,
        }
    }
    if let Some(error) = fatal_error.or(deferred.pop().map(|(_, reason)| FetchError::new_failure(reason))) {
        return Err(error);
    }
    if fetch.for_each.is_empty()
        && let Some(error) = failures.pop()
    {
        return Err(FetchError::Failed(error));
    }
    if failures.len() > max_failed {
        let limit = match options.full_refresh {
            true => "`--full-refresh` needs every value".to_owned(),
            false => format!("`max_failed` is {max_failed}"),
        };
        return Err(FetchError::new_failure(format!("{limit}, and {}", summarize_failures(&failures))));
    }
    fetched_items.sort_by_key(|(index, _)| *index);
    Ok(PoolResult {
        listings: collect_listing_cursors(
            &listings,
            fetched_items.iter().map(|(index, fetched)| (&items[*index], fetched)),
        ),
        fetched_items: fetched_items.into_iter().map(|(_, item)| item).collect(),
        failure_summary: (!failures.is_empty()).then(|| summarize_failures(&failures)),
    })
}

/// Returns each listing with the greatest of its own cursor and those that its items provide.
fn collect_listing_cursors<'a>(
    listings: &[Arc<IncrementalListing>],
    items: impl Iterator<Item = (&'a Item, &'a FetchedItem)>,
) -> Vec<FetchedItem> {
    let mut item_cursors = HashMap::<&String, Option<String>>::new();
    for (listing, fetched) in items.filter_map(|(item, fetched)| Some((item.listing.as_ref()?, fetched))) {
        let cursor = item_cursors.entry(&listing.id).or_default();
        *cursor = select_max_cursor(cursor.take(), fetched.listing_cursor.clone());
    }
    let to_fetched_item = |listing: &Arc<IncrementalListing>| FetchedItem {
        item_id: listing.id.clone(),
        label: listing.label.clone(),
        cursor: select_max_cursor(listing.cursor.clone(), item_cursors.get(&listing.id).cloned().flatten()),
        ..FetchedItem::default()
    };
    listings.iter().map(to_fetched_item).collect()
}

fn summarize_failures(failures: &[Error]) -> String {
    let quoted: Vec<_> = failures.iter().take(MAX_QUOTED_FAILURES).map(Error::to_string).collect();
    let suffix = if failures.len() > MAX_QUOTED_FAILURES { "; and more" } else { "" };
    format!("{} of the requests failed: {}{suffix}", failures.len(), quoted.join("; "))
}
