//! `offset`: adds the record count of each page to an offset until a page has no records.

use crate::pagination::next_page_hints::NextPageHints;
use crate::pagination::page_token::PageToken;

pub fn find_next_page(hints: &NextPageHints) -> Option<PageToken> {
    let record_count = hints.get_record_count();
    hints.advance_param(record_count).filter(|_| record_count > 0)
}
