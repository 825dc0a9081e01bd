//! Sends `Accept-Encoding: gzip` on GCS object reads, and on no other request.
//!
//! Without the header, GCS decompresses an object stored with `Content-Encoding: gzip`, omits its length and ignores
//! ranges. With it, Google also compresses token and listing responses, which `object_store` does not decompress.

use async_trait::async_trait;
use http::{HeaderValue, Method, header};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};

#[derive(Debug)]
pub(super) struct StoredEncoding<Inner>(pub Inner);

impl<Connector: HttpConnector> HttpConnector for StoredEncoding<Connector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(StoredEncoding(self.0.connect(options)?)))
    }
}

#[async_trait]
impl HttpService for StoredEncoding<HttpClient> {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if is_object_read(&request) {
            request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        self.0.execute(request).await
    }
}

fn is_object_read(request: &HttpRequest) -> bool {
    let is_listing = request.uri().query().unwrap_or_default().split('&').any(|parameter| parameter == "list-type=2");
    let is_token_request = request.headers().contains_key("metadata-flavor");
    matches!(*request.method(), Method::GET | Method::HEAD) && !is_listing && !is_token_request
}
