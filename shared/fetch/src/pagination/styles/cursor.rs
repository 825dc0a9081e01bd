//! `cursor`: sends the value of `paging.next` or `paging.next_header` as `paging.param` until it is absent, null, false
//! or empty.

use crate::error::FetchResult;
use crate::http::request::format_unquoted;
use crate::pagination::next_page_hints::NextPageHints;
use crate::pagination::page_token::PageToken;
use crate::response::json_scanner::JsonValue;

/// A numeric cursor remains a number in a JSON request body, unless parsing it would change its digits.
pub fn find_next_page(hints: &NextPageHints) -> FetchResult<Option<PageToken>> {
    let Some(cursor) = hints.read_next_text()? else { return Ok(None) };
    let is_literal = matches!(hints.get_next_value(), Some(JsonValue::Literal(_)));
    let number = cursor.parse().ok().filter(|number| is_literal && format_unquoted(number) == cursor);
    Ok(Some(PageToken::Param(number.unwrap_or_else(|| hints.client.get_redactor().redact_text(cursor).into()))))
}
