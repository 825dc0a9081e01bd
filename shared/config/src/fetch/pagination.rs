//! The pagination options of a fetch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::ValidationError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The pagination style of the API.
    #[serde(rename = "type")]
    pub kind: PagingType,
    /// For `next_url` and `cursor`, the dotted path to the next page's URL or token in the response. If the path
    /// crosses an array, its last element is used.
    pub next: Option<String>,
    /// In place of `next`, the response header that has the next page's URL or token. Pagination ends when it is
    /// absent, empty or `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_header: Option<String>,
    /// For `cursor`, `page` and `offset`, the name of the query parameter. Defaults to the value of `type`.
    pub param: Option<String>,
    /// Sends `param` in the request body instead of the query. `param` can then be a dotted path.
    #[serde(default)]
    pub in_body: bool,
    /// The first page number (default 1) or the first offset (default 0).
    pub start: Option<u64>,
    /// The dotted path to a boolean that is false on the last page.
    pub has_more: Option<String>,
    /// The dotted path to a boolean that is true on the last page.
    pub is_last: Option<String>,
    /// For `page` and `offset`, the dotted path to the number of records in all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_count: Option<String>,
    /// In place of `total_count`, the response header that has it, such as `X-Total-Count`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_count_header: Option<String>,
    /// For `page` and `offset`, the dotted path to the number of pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_count: Option<String>,
    /// In place of `page_count`, the response header that has it, such as `X-Total-Pages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_count_header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PagingType {
    /// Follows the `rel="next"` URL in the `Link` header.
    LinkHeader,
    /// Follows a URL in the response body or in a header.
    NextUrl,
    /// Sends the token from the previous response.
    Cursor,
    /// Increments a page number until a page is empty.
    Page,
    /// Advances a record offset until a page is empty.
    Offset,
    /// Fetches only the first page, even if the response indicates more pages.
    None,
}

impl Paging {
    pub fn new(kind: PagingType) -> Self {
        Self {
            kind,
            next: None,
            next_header: None,
            param: None,
            in_body: false,
            start: None,
            has_more: None,
            is_last: None,
            total_count: None,
            total_count_header: None,
            page_count: None,
            page_count_header: None,
        }
    }

    /// Returns the name of the parameter that selects the page, or `None` if the pagination style has none.
    pub fn get_param(&self) -> Option<&str> {
        let default = match self.kind {
            PagingType::LinkHeader | PagingType::NextUrl | PagingType::None => return None,
            PagingType::Cursor => "cursor",
            PagingType::Page => "page",
            PagingType::Offset => "offset",
        };
        Some(self.param.as_deref().unwrap_or(default))
    }

    /// Returns the first page number or offset, or `None` for the other pagination styles.
    pub fn get_start(&self) -> Option<u64> {
        match self.kind {
            PagingType::Page => Some(self.start.unwrap_or(1)),
            PagingType::Offset => Some(self.start.unwrap_or(0)),
            _ => None,
        }
    }

    /// Returns the dotted paths that the options name in a JSON response.
    pub fn iter_paths(&self) -> impl Iterator<Item = &String> {
        [&self.next, &self.has_more, &self.is_last, &self.total_count, &self.page_count].into_iter().flatten()
    }

    pub(crate) fn validate_options(&self, has_table_body: bool) -> Result<(), ValidationError> {
        let reads_next = matches!(self.kind, PagingType::NextUrl | PagingType::Cursor);
        ValidationError::fail_if(
            reads_next && self.next.is_some() == self.next_header.is_some(),
            "paging",
            "set `next` to the path of the next page's URL or token, or else `next_header` to its header",
        )?;
        ValidationError::fail_if(
            !reads_next && (self.next.is_some() || self.next_header.is_some()),
            if self.next.is_some() { "paging.next" } else { "paging.next_header" },
            "requires the type `next_url` or `cursor`",
        )?;
        ValidationError::fail_if(
            self.get_param().is_none() && (self.param.is_some() || self.in_body),
            "paging.param",
            "`param` and `in_body` require the type `cursor`, `page` or `offset`",
        )?;
        let has_flag = self.has_more.is_some() || self.is_last.is_some();
        ValidationError::fail_if(
            self.kind == PagingType::None && has_flag,
            "paging",
            "`none` does not accept `has_more` or `is_last`",
        )?;
        ValidationError::fail_if(
            self.start.is_some() && self.get_start().is_none(),
            "paging.start",
            "requires the type `page` or `offset`",
        )?;
        ValidationError::fail_if(
            self.in_body && !has_table_body,
            "paging.in_body",
            "requires a `body` that is a table",
        )?;
        ValidationError::fail_if(
            self.has_more.is_some() && self.is_last.is_some(),
            "paging.is_last",
            "set `has_more` or `is_last`, not both",
        )?;
        self.check_header_names()?;
        self.check_totals()
    }

    fn check_header_names(&self) -> Result<(), ValidationError> {
        for (path, header) in [
            ("paging.next_header", &self.next_header),
            ("paging.total_count_header", &self.total_count_header),
            ("paging.page_count_header", &self.page_count_header),
        ] {
            let is_invalid = header.as_ref().is_some_and(|name| name.parse::<http::HeaderName>().is_err());
            ValidationError::fail_if(is_invalid, path, "is not a valid header name")?;
        }
        Ok(())
    }

    fn check_totals(&self) -> Result<(), ValidationError> {
        let totals = [
            ("paging.total_count", &self.total_count),
            ("paging.total_count_header", &self.total_count_header),
            ("paging.page_count", &self.page_count),
            ("paging.page_count_header", &self.page_count_header),
        ];
        let mut paths = totals.into_iter().filter_map(|(path, value)| value.as_ref().map(|_| path));
        let Some(path) = paths.next() else { return Ok(()) };
        ValidationError::fail_if(self.get_start().is_none(), path, "requires the type `page` or `offset`")?;
        ValidationError::fail_if(self.start > Some(1), path, "counts from the first page, so `start` must be 0 or 1")?;
        ValidationError::fail_if(
            paths.next().is_some() || self.has_more.is_some() || self.is_last.is_some(),
            path,
            "set only one of `has_more`, `is_last`, the total count and the page count",
        )
    }
}
