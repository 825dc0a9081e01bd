//! Escapes keys that a bucket allows but `object_store` cannot represent, such as `a//b.csv`.
//!
//! One such key fails the entire listing, which would stop the sweep permanently. Listings therefore return an
//! escaped key instead, and the object is refused under that key.

use std::borrow::Cow;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use snowchute_config::object_keys::ESCAPE_CHAR;
use tokio::sync::OnceCell;

/// Returns `key` with each invalid segment escaped. A valid key is returned unchanged.
pub fn escape_invalid_key(key: &str) -> Cow<'_, str> {
    let is_invalid =
        |segment: &str| matches!(segment, "" | "." | "..") || segment.contains(|c: char| c.is_ascii_control());
    if !key.split('/').any(is_invalid) {
        return key.into();
    }
    let escape_segment = |segment: &str| {
        if is_invalid(segment) { format!("{ESCAPE_CHAR}{}", segment.escape_debug()) } else { segment.to_owned() }
    };
    key.split('/').map(escape_segment).collect::<Vec<_>>().join("/").into()
}

/// Builds the key of a local file from its path `segments`, escaping those that are invalid or not UTF-8.
pub(super) fn escape_file_path<'a>(segments: impl Iterator<Item = &'a std::ffi::OsStr>) -> String {
    let escape_segment = |segment: &std::ffi::OsStr| match segment.to_str() {
        Some(name) => escape_invalid_key(name).into_owned(),
        None => format!("{ESCAPE_CHAR}{}", segment.as_encoded_bytes().escape_ascii()),
    };
    segments.map(escape_segment).collect::<Vec<_>>().join("/")
}

/// Returns whether `key` is the escaped form of `name/`, the empty object that a cloud console creates for a directory.
pub(super) fn is_directory_marker(key: &str) -> bool {
    key.ends_with(ESCAPE_CHAR)
}

#[derive(Debug)]
pub(super) struct KeyEscapingConnector;

impl HttpConnector for KeyEscapingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(KeyEscapingService { options: options.clone(), client: OnceCell::new() }))
    }
}

#[derive(Debug)]
struct KeyEscapingService {
    options: ClientOptions,
    /// Created on first use, because each client reads the system's certificates and a bucket has up to three.
    client: OnceCell<HttpClient>,
}

#[async_trait]
impl HttpService for KeyEscapingService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let client = self.client.get_or_try_init(async || ReqwestConnector::default().connect(&self.options)).await;
        let client = client.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let key_tag = request.uri().query().unwrap_or_default().split('&').find_map(|parameter| match parameter {
            "list-type=2" => Some("<Key>"),
            "comp=list" => Some("<Name>"),
            _ => None,
        });
        let Some(key_tag) = key_tag else { return client.execute(request).await };
        let (head, body) = client.execute(request).await?.into_parts();
        let listing = escape_listing_keys(&String::from_utf8_lossy(&body.bytes().await?), key_tag);
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

fn escape_listing_keys(xml: &str, key_tag: &str) -> String {
    let mut fragments = xml.split(key_tag);
    let mut output = fragments.next().unwrap_or_default().to_owned();
    for fragment in fragments {
        let (escaped, rest) = fragment.split_at(fragment.find('<').unwrap_or(0));
        let key = quick_xml::escape::unescape(escaped).unwrap_or(escaped.into());
        output.extend([key_tag, &quick_xml::escape::escape(escape_invalid_key(&key)), rest]);
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_invalid_keys_in_listing() {
        let listing = "<R><Key>a&amp;b/c.csv</Key><Key>a//b&#10;.csv</Key><Key>dir/</Key></R>";
        let expected = "<R><Key>a&amp;b/c.csv</Key><Key>a/␀/␀b\\n.csv</Key><Key>dir/␀</Key></R>";
        assert_eq!(escape_listing_keys(listing, "<Key>"), expected);
    }
}
