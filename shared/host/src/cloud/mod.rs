//! Requests to the clouds' APIs, authenticated with this process's identity.

pub mod aws;
pub mod azure;
pub mod google;
mod jwt_cache;
mod request;

pub use jwt_cache::JwtCache;
pub use request::{CloudError, get_http_client, send_request};
