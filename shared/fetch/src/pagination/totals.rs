//! Compares the pages that have been fetched with the total that a response states.

use crate::error::{FetchError, FetchResult};
use crate::pagination::next_page_hints::NextPageHints;

/// Returns whether the configured total indicates another page. Returns `None` if there is no usable total, so that
/// pagination continues until a page is empty. Fails if the records end before the total count.
pub fn compare_with_total(hints: &NextPageHints) -> FetchResult<Option<bool>> {
    let (paging, previous_pages) = (hints.paging, hints.previous_pages);
    if let Some(page_count) = read_total(hints, "page_count", &paging.page_count, &paging.page_count_header)? {
        return Ok(is_below_total(previous_pages.len() as u64 + 1, page_count));
    }
    let Some(total_count) = read_total(hints, "total_count", &paging.total_count, &paging.total_count_header)? else {
        return Ok(None);
    };
    let fetched_count = previous_pages.iter().map(|page| page.record_count).sum::<u64>() + hints.get_record_count();
    if hints.get_record_count() == 0 && fetched_count < total_count {
        return Err(FetchError::new_failure(format!(
            "the page is empty, but only {fetched_count} of the {total_count} records in `paging.total_count` were \
             fetched; if the API limits its results, divide the request with `for_each`"
        )));
    }
    Ok(is_below_total(fetched_count, total_count))
}

/// A total that is less than `fetched_count` is not usable. Some APIs state 0 on all pages but the first.
fn is_below_total(fetched_count: u64, total: u64) -> Option<bool> {
    (fetched_count <= total).then_some(fetched_count < total)
}

/// Reads the number at `path` or in `header`. Only a first page that has records must have it.
fn read_total(
    hints: &NextPageHints,
    option: &str,
    path: &Option<String>,
    header: &Option<String>,
) -> FetchResult<Option<u64>> {
    let (name, text) = match (path, header) {
        (Some(path), _) => (path, hints.page.metadata.get_value(path).and_then(|value| value.as_text())),
        (None, Some(header)) => (header, hints.read_header(header)?),
        (None, None) => return Ok(None),
    };
    let total = text.and_then(|text| text.trim_end_matches(".0").parse().ok());
    if total.is_none() && hints.previous_pages.is_empty() && hints.get_record_count() > 0 {
        let suffix = if path.is_some() { "" } else { "_header" };
        return Err(FetchError::new_failure(format!(
            "the response has no integer at `{name}`, which `paging.{option}{suffix}` names"
        )));
    }
    Ok(total)
}
