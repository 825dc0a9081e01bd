//! Detects a next page that the pagination config would miss, so that a fetch never silently loads partial data.

use snowchute_config::PagingType;

use crate::http::headers::{get_header, is_null_header, parse_next_link};
use crate::pagination::next_page_hints::read_has_more_flag;
use crate::response::inspection_options::InspectionOptions;
use crate::response::page::Page;

/// Headers that carry the token of the next page, each with the parameter that usually receives it.
const TOKEN_HEADERS: [(&str, &str); 4] =
    [("Sforce-Locator", "locator"), ("X-Next-Page", "page"), ("X-Next-Cursor", "cursor"), ("X-Next-Token", "token")];

/// Checks a `page` that `options.paging` treats as the last. If the response indicates another page, returns an error
/// message with the `paging` config that would fetch it.
pub fn describe_unfollowed_page(page: &Page, options: &InspectionOptions, is_first_page: bool) -> Option<String> {
    let (metadata, paging) = (&page.metadata, options.paging);
    if paging.is_some_and(|paging| paging.kind == PagingType::None || read_has_more_flag(page, paging).is_some()) {
        return None;
    }
    // Some APIs repeat a token or a total on the last page, so those count only if `paging` has matched nothing.
    let has_next_value = paging.is_some_and(|paging| {
        let mut headers =
            [&paging.next_header, &paging.total_count_header, &paging.page_count_header].into_iter().flatten();
        paging.iter_paths().any(|path| metadata.get_value(path).is_some())
            || headers.any(|name| page.headers.contains_key(name))
    });
    let has_token =
        |(name, _): &&(&str, &str)| get_header(&page.headers, name).is_some_and(|text| !is_null_header(text));
    let trusts_tokens = is_first_page && !has_next_value && metadata.record_count != Some(0);
    let (evidence, suggestion) = if trusts_tokens && parse_next_link(&page.headers).is_some() {
        ("`Link` header".to_owned(), r#"{ type = "link_header" }"#.to_owned())
    } else if let Some((name, param)) = TOKEN_HEADERS.iter().find(has_token).filter(|_| trusts_tokens) {
        (format!("`{name}` header"), format!(r#"{{ type = "cursor", next_header = "{name}", param = "{param}" }}"#))
    } else {
        let evidence = metadata.envelope.find_next_page(metadata.record_count.filter(|_| options.records.is_some()));
        let evidence = evidence.filter(|evidence| evidence.is_flag || trusts_tokens)?;
        (format!("field `{}`", evidence.path), evidence.suggestion)
    };
    Some(format!(
        "its {evidence} indicates another page, which would not be fetched. Set `fetch.paging = {suggestion}`, with \
         the API's own name for any `param`, or `fetch.paging.type = \"none\"` to fetch only one page"
    ))
}
