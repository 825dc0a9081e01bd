//! Sends each Azure delete as a Delete Blob request.
//!
//! `object_store` wraps every delete in a Blob Batch request, which an account with a hierarchical namespace may
//! reject, and has no option against it. `Bucket` deletes one object per call, so each batch has one subrequest, and
//! that subrequest carries its own authorization.

use async_trait::async_trait;
use http::{Method, Request, Response, StatusCode, Uri, header};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};

const BOUNDARY: &str = "response";

#[derive(Debug)]
pub(super) struct SingleDeletes<Inner>(pub Inner);

impl<Connector: HttpConnector> HttpConnector for SingleDeletes<Connector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(SingleDeletes(self.0.connect(options)?)))
    }
}

#[async_trait]
impl HttpService for SingleDeletes<HttpClient> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(delete) = extract_single_delete(&request) else { return self.0.execute(request).await };
        let response = self.0.execute(delete).await?;
        // Any other status is that of the entire batch, which `object_store` retries or reports.
        if !response.status().is_success() && response.status() != StatusCode::NOT_FOUND {
            return Ok(response);
        }
        build_batch_response(response.status()).map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}

/// Returns the subrequest of `request`, or `None` unless `request` is a batch of exactly one delete.
fn extract_single_delete(request: &HttpRequest) -> Option<HttpRequest> {
    request.uri().query()?.split('&').find(|parameter| *parameter == "comp=batch")?;
    let body = str::from_utf8(request.body().as_bytes()?).ok()?;
    let [_, subrequest] = body.split("\r\n\r\nDELETE ").collect::<Vec<_>>()[..] else { return None };
    let mut lines = subrequest.lines().take_while(|line| !line.is_empty());
    let mut uri = request.uri().clone().into_parts();
    uri.path_and_query = Some(lines.next()?.strip_suffix(" HTTP/1.1")?.parse().ok()?);
    let mut builder = Request::builder().method(Method::DELETE).uri(Uri::from_parts(uri).ok()?);
    for line in lines {
        let (name, value) = line.split_once(": ")?;
        builder = builder.header(name, value);
    }
    builder.body(HttpRequestBody::empty()).ok()
}

fn build_batch_response(status: StatusCode) -> http::Result<HttpResponse> {
    let part_headers = "Content-Type: application/http\r\nContent-ID: 0";
    let body = format!("--{BOUNDARY}\r\n{part_headers}\r\n\r\nHTTP/1.1 {status}\r\n\r\n\r\n--{BOUNDARY}--\r\n");
    Response::builder()
        .status(StatusCode::ACCEPTED)
        .header(header::CONTENT_TYPE, format!("multipart/mixed; boundary={BOUNDARY}"))
        .body(body.into())
}
