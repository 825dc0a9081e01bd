//! Identifies a page, and builds the request for it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use snowchute_config::Paging;
use url::Url;

use crate::error::{FetchError, FetchResult};
use crate::http::request::{Request, format_unquoted};
use crate::http::url_encoding::set_query_param;

/// Identifies a page. It contains placeholders instead of secrets, so it can be stored in a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageToken {
    Link(String),
    /// The value of the pagination parameter. A number that JSON cannot represent exactly is stored as a string.
    Param(Value),
}

/// Returns `None` if the first page is requested without a pagination parameter.
pub fn get_first_page_token(paging: &Paging) -> Option<PageToken> {
    paging.get_start().map(|count| PageToken::Param(count.into()))
}

/// Builds the request for the page that `page_token` identifies.
pub fn build_page_request(
    first_request: &Request,
    paging: Option<&Paging>,
    page_token: Option<&PageToken>,
) -> FetchResult<Request> {
    let mut request = first_request.clone();
    match (page_token, paging.and_then(|paging| Some((paging.get_param()?, paging.in_body)))) {
        (Some(PageToken::Link(link)), _) => {
            request.url = Url::parse(link)
                .map_err(|_| FetchError::new_failure("the next link in the checkpoint is malformed"))?;
        }
        (Some(PageToken::Param(value)), Some((param, in_body))) => match request.body.as_mut().filter(|_| in_body) {
            Some(body) => body.set_field(param, value.clone()),
            None => set_query_param(&mut request.url, param, &format_unquoted(value)),
        },
        _ => {}
    }
    Ok(request)
}
