//! Snowflake: its dialect, a driver for the SQL API and the drivers' sessions, the internal stage, and Snowpipe.

mod auth;
mod client;
mod copy;
mod definition;
mod dialect;
mod driver;
mod fixes;
mod internal_stage;
mod lexer;
mod pipe_ddl;
mod pipes;
mod render;
mod results;
mod session;
mod sql_api;
mod syntax;
mod transport;

pub use copy::{build_copy_into, build_scan_time};
pub(crate) use definition::assert_no_protection_marker;
pub use dialect::DIALECT;
pub use driver::Snowflake;
pub use fixes::ACCOUNT_FIX;
pub(crate) use lexer::{Token, tokenize_sql};
pub use pipe_ddl::{
    create_file_format, create_pipe, format_ingest_options, format_rest_name, format_stage_path, refresh_pipe,
};
pub(crate) use render::render_plan;
pub use render::render_request;
pub use transport::ContextField;
