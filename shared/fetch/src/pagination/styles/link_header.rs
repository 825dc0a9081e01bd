//! `link_header`: follows `rel="next"` in the `Link` header until there is none.

use crate::error::FetchResult;
use crate::http::headers::parse_next_link;
use crate::pagination::next_page_hints::NextPageHints;
use crate::pagination::page_token::PageToken;

pub fn find_next_page(hints: &NextPageHints) -> FetchResult<Option<PageToken>> {
    parse_next_link(&hints.page.headers).map(|link| hints.resolve_link(&link)).transpose()
}
