//! One module for each command.

pub mod check;
pub mod completions;
pub mod convert;
pub mod dbt_sources;
pub mod deploy;
pub mod deployment;
pub mod dev;
pub mod doctor;
pub mod init;
pub mod inspect;
pub mod load;
pub mod query;
pub mod reconcile;
pub mod rejects;
pub mod reload;
pub mod run;
pub mod schema;
pub mod secret;
pub mod status;
pub mod unload;
