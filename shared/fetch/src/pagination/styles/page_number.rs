//! `page`: increments a page number until a page has no records.

use crate::pagination::next_page_hints::NextPageHints;
use crate::pagination::page_token::PageToken;

/// An empty page is not the last if `has_more` is true.
pub fn find_next_page(hints: &NextPageHints, has_more: Option<bool>) -> Option<PageToken> {
    hints.advance_param(1).filter(|_| hints.get_record_count() > 0 || has_more == Some(true))
}
