//! The pagination styles. To add one, write a file in this directory and add its arm to [`find_next_page_token`].

mod cursor;
mod link_header;
mod next_url;
mod offset;
mod page_number;

use snowchute_config::PagingType;

use crate::error::{FetchError, FetchResult};
use crate::pagination::next_page_hints::{NextPageHints, read_has_more_flag};
use crate::pagination::page_token::PageToken;
use crate::pagination::totals::compare_with_total;

/// Returns the token of the page after `hints.page`, or `None` after the last page. A flag or a total that `paging` names
/// decides whether there is one.
pub fn find_next_page_token(hints: &NextPageHints) -> FetchResult<Option<PageToken>> {
    let has_more = read_has_more_flag(hints.page, hints.paging).or(compare_with_total(hints)?);
    if has_more == Some(false) {
        return Ok(None);
    }
    let next_token = match hints.paging.kind {
        PagingType::LinkHeader => link_header::find_next_page(hints)?,
        PagingType::NextUrl => next_url::find_next_page(hints)?,
        PagingType::Cursor => cursor::find_next_page(hints)?,
        PagingType::Page => page_number::find_next_page(hints, has_more),
        PagingType::Offset => offset::find_next_page(hints),
        PagingType::None => None,
    };
    if next_token.is_none() && has_more == Some(true) {
        return Err(FetchError::new_failure(
            "`paging.has_more`, `paging.is_last` or `paging.page_count` indicates another page, but the response has no next-page value",
        ));
    }
    Ok(next_token)
}
