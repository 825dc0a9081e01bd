//! The `fetch` table of a pipeline. The doc comments of its fields generate the config reference.

mod auth;
mod for_each;
mod job;
mod pagination;
mod period;
mod placeholder_use;
mod request;
mod request_value;
pub mod template;
mod value_range;

pub use auth::{Auth, BasicAuth, ClientAuth, HostKeys, OAuth2, SshAuth, StringOrSecret};
pub use for_each::{ForEachValues, ValueRequest};
pub use job::Job;
pub use pagination::{Paging, PagingType};
pub use period::Period;
pub use request::{Fetch, Incremental, Method};
pub use request_value::{Body, ScalarList, ScalarString};
pub use value_range::{RangeStep, ValueRange, Window};
