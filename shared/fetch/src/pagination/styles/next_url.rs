//! `next_url`: follows the URL of `paging.next` or `paging.next_header` until it is absent, null, false or empty.

use crate::error::FetchResult;
use crate::pagination::next_page_hints::NextPageHints;
use crate::pagination::page_token::PageToken;

pub fn find_next_page(hints: &NextPageHints) -> FetchResult<Option<PageToken>> {
    hints.read_next_text()?.map(|link| hints.resolve_link(link)).transpose()
}
