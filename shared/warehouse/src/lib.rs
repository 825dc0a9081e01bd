//! Runs SQL in Snowflake or in the embedded SQLite warehouse.
//!
//! A caller builds a *plan*, which is a list of [`Statement`]s, and passes it to [`Warehouse::execute_plan`] as one
//! request. The warehouse's [`Dialect`] generates the fragments that differ between the two, so callers never test
//! which warehouse they have. Names enter SQL as an [`Ident`] and values as a [`Literal`]; both are always quoted.

mod catalog;
mod dialect;
mod error;
mod open;
mod pipe_api;
mod policy_guard;
mod query_result;
mod quote;
pub mod snowflake;
pub mod sqlite;
mod standard_types;
mod statement;
mod warehouse;

pub use catalog::{CatalogColumn, TableDefinition};
pub use dialect::{Dialect, Namespace};
pub use error::{ErrorDetail, Result, WarehouseError};
pub use open::open_warehouse;
pub use pipe_api::{IngestStatus, PipeApi, RECENT_HISTORY_WINDOW};
pub use policy_guard::{EXEMPTION_HINT, PolicyGuard};
pub use query_result::{Datum, ResultPage};
pub use quote::{Ident, Literal, LiteralList, join_with, join_with_commas};
pub use statement::{AssertionKind, CopyStatement, SqlColumn, StagedFile, Statement, TableKind};
pub use warehouse::Warehouse;
