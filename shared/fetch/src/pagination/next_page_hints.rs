//! The inputs from which a pagination style computes the next page.

use snowchute_config::Paging;

use crate::error::{FetchError, FetchResult};
use crate::http::client::Client;
use crate::http::headers::is_null_header;
use crate::pagination::page_token::PageToken;
use crate::response::json_scanner::JsonValue;
use crate::response::page::Page;
use crate::state::checkpoint::PageCheckpoint;

pub struct NextPageHints<'a> {
    pub paging: &'a Paging,
    pub page: &'a Page,
    pub previous_pages: &'a [PageCheckpoint],
    /// The token with which `page` was requested.
    pub page_token: Option<&'a PageToken>,
    pub client: &'a Client<'a>,
}

impl NextPageHints<'_> {
    pub fn get_record_count(&self) -> u64 {
        self.page.metadata.record_count.unwrap_or_default()
    }

    /// Returns the value at `paging.next`.
    pub fn get_next_value(&self) -> Option<&JsonValue> {
        self.page.metadata.get_value(self.paging.next.as_ref()?)
    }

    /// Returns the value of the header `name`, or `None` if it is absent, empty or the text `null`.
    pub fn read_header(&self, name: &str) -> FetchResult<Option<&str>> {
        let text = self.page.headers.get(name).map(|value| std::str::from_utf8(value.as_bytes())).transpose();
        let text = text.map_err(|_| FetchError::new_failure(format!("the header `{name}` is not valid UTF-8")))?;
        Ok(text.filter(|text| !is_null_header(text)))
    }

    /// Returns the text in `paging.next_header` or at `paging.next`, or `None` if the value is absent, null, false or
    /// empty. Fails if it is a non-empty container or is too long.
    pub fn read_next_text(&self) -> FetchResult<Option<&str>> {
        if let Some(name) = &self.paging.next_header {
            return self.read_header(name);
        }
        match self.get_next_value() {
            Some(JsonValue::Literal(text)) if text == "false" => Ok(None),
            Some(JsonValue::Literal(text) | JsonValue::String(text)) if !text.is_empty() => Ok(Some(text)),
            Some(value) if value.is_truthy() => {
                Err(FetchError::new_failure("the value at `paging.next` is not a short string or a number"))
            }
            _ => Ok(None),
        }
    }

    /// Resolves `link` against the page's URL. Fails if its host is not allowed.
    pub fn resolve_link(&self, link: &str) -> FetchResult<PageToken> {
        Ok(PageToken::Link(self.client.resolve_link(&self.page.url, link, "next link")?.into()))
    }

    /// Returns the page's numeric token plus `step`.
    pub fn advance_param(&self, step: u64) -> Option<PageToken> {
        let PageToken::Param(value) = self.page_token? else { return None };
        Some(PageToken::Param(value.as_u64()?.checked_add(step)?.into()))
    }
}

/// Returns whether `paging.has_more` or `paging.is_last` indicates another page, or `None` if `page` has neither flag.
pub fn read_has_more_flag(page: &Page, paging: &Paging) -> Option<bool> {
    let read_flag = |path: &Option<String>| page.metadata.get_value(path.as_ref()?).map(JsonValue::is_truthy);
    read_flag(&paging.has_more).or_else(|| read_flag(&paging.is_last).map(|is_last| !is_last))
}
