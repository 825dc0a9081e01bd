//! Computes the id under which the pages of a request are checkpointed.

use snowchute_config::{Paging, PagingType, hash_parts};

use crate::hash_input::{format_option, quote_string};
use crate::http::request::{Body, Request};
use crate::response::inspection_options::{FieldSelection, InspectionOptions};

/// Returns a hash of the item, its first request, the generation and the pagination config, so that pages fetched
/// under other values are not reused. Checkpoints store it, so the hashed text must not change.
pub fn compute_request_id(item_id: &str, request: &Request, options: &InspectionOptions, generation: &str) -> String {
    let body = request.body.as_ref().map(Body::to_text).unwrap_or_default();
    hash_parts(&[item_id, request.url.as_str(), &body, &(format_options(options) + generation)])
}

fn format_options(options: &InspectionOptions) -> String {
    let field = match options.field {
        FieldSelection::None => "Nothing".to_owned(),
        FieldSelection::Max(path) => format!("Greatest({})", quote_string(path)),
        FieldSelection::All { field, cursor_field } => {
            format!("Every({}){}", format_path(field), cursor_field.map_or("", String::as_str))
        }
    };
    format!("({}, {}, {field})", format_option(options.paging.map(format_paging)), format_path(options.records))
}

/// A new field of [`Paging`] must add to the text only when it is set, so that existing ids stay valid.
fn format_paging(paging: &Paging) -> String {
    let Paging { kind, next, param, in_body, start, has_more, is_last, .. } = paging;
    let [next, param, has_more, is_last] = [next, param, has_more, is_last].map(|path| format_path(path.as_ref()));
    let (kind, start) = (format_paging_type(*kind), format_option(start.map(|start| start.to_string())));
    let Paging { next_header, total_count, total_count_header, page_count, page_count_header, .. } = paging;
    let added_options = [next_header, total_count, total_count_header, page_count, page_count_header];
    let added_options = match added_options.iter().any(|option| option.is_some()) {
        true => added_options.map(|option| format_path(option.as_ref())).join(", "),
        false => String::new(),
    };
    format!(
        "Paging {{ kind: {kind}, next: {next}, param: {param}, in_body: {in_body}, start: {start}, \
         has_more: {has_more}, is_last: {is_last} }}{added_options}"
    )
}

/// Converts the config value of `paging.type` to Pascal case, such as `next_url` to `NextUrl`.
fn format_paging_type(paging_type: PagingType) -> String {
    let config_value = serde_json::json!(paging_type);
    let words = config_value.as_str().unwrap_or_default().split('_').filter_map(|word| word.split_at_checked(1));
    words.map(|(initial, rest)| initial.to_ascii_uppercase() + rest).collect()
}

fn format_path(path: Option<&String>) -> String {
    format_option(path.map(|path| quote_string(path)))
}

#[cfg(test)]
mod tests {
    use snowchute_config::Method;

    use super::*;

    fn build_request(url: &str) -> Request {
        Request { method: Method::Get, url: url.parse().unwrap(), headers: Vec::new(), body: None }
    }

    /// The expected values are those in `tests/golden/v1/fetch/cursor` and `tests/golden/v1/fetch/validator`.
    #[test]
    fn matches_hashes_stored_by_format_1() {
        let (paging, records, field) = (Paging::new(PagingType::Page), "data".to_owned(), "id".to_owned());
        let options = InspectionOptions {
            paging: Some(&paging),
            records: Some(&records),
            field: FieldSelection::Max(&field),
            ..InspectionOptions::default()
        };
        let request = build_request("https://api.test/cursor?after=3");
        assert_eq!(
            compute_request_id("af1349b9f5f9a1a6a040", &request, &options, ""),
            "e83d1419508fcbd8ee7aee224e9aa146"
        );
        assert_eq!(build_request("https://api.test/validator").compute_hash(), "5d0bae70fcdb61eca7a9150e0ff00747");
    }

    #[test]
    fn preserves_hashed_text_of_every_option() {
        assert_eq!(format_options(&InspectionOptions::default()), "(None, None, Nothing)");
        let paging = serde_json::json!({
            "type": "next_url", "next": "a", "param": "b", "in_body": true, "start": 2, "has_more": "c", "is_last": "d"
        });
        let (paging, field) = (serde_json::from_value(paging).unwrap(), "id".to_owned());
        let options = InspectionOptions {
            paging: Some(&paging),
            field: FieldSelection::All { field: Some(&field), cursor_field: None },
            ..Default::default()
        };
        let expected = concat!(
            r#"(Some(Paging { kind: NextUrl, next: Some("a"), param: Some("b"), in_body: true, start: Some(2), "#,
            r#"has_more: Some("c"), is_last: Some("d") }), None, Every(Some("id")))"#
        );
        assert_eq!(format_options(&options), expected);
    }

    #[test]
    fn preserves_hashed_name_of_every_paging_type() {
        let config_values = serde_json::json!(["link_header", "next_url", "cursor", "page", "offset", "none"]);
        let paging_types: [PagingType; 6] = serde_json::from_value(config_values).unwrap();
        assert_eq!(paging_types.map(format_paging_type), ["LinkHeader", "NextUrl", "Cursor", "Page", "Offset", "None"]);
    }
}
