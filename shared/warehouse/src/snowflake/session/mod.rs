//! The protocol of Snowflake's drivers. It provides `PUT`, and it runs all SQL for a password or a single sign-on,
//! which the SQL API does not accept.
//!
//! Snowflake does not document the protocol, so the requests follow its Python connector. A process has one session,
//! because each login may need the user. Statements in a session share a transaction, so requests are serialised.

mod envelope;
mod lease;
mod login;
mod transport;

pub use transport::Session;
