//! Builds and sends HTTP requests, under the rate limit, the host allowlist and the retry policy.

pub mod body;
pub mod client;
pub mod headers;
pub mod host_allowlist;
pub mod rate_limiter;
pub mod request;
pub mod retry;
pub mod share_links;
pub mod url_encoding;
pub mod validator;
