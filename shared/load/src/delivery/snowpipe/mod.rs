//! Delivery by Snowpipe: converts a source, records its files in the load log, and publishes them. The sweep confirms
//! ingestion.
//!
//! A pipe loads each path at most once in 14 days, so any process may publish and submit a logged load's files again.

mod confirm;
mod delivery;
mod history;
mod load_log;
mod pipes;
mod publish;
mod schema_change;

pub use delivery::SnowpipeDelivery;
