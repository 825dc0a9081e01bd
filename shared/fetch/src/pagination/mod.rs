//! Fetches the successive pages of one request.

pub mod next_page_hints;
pub mod page_token;
pub mod paginator;
pub mod request_id;
pub mod styles;
pub mod totals;
pub mod unfollowed_page;
