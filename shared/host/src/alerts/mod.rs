//! Posts alerts to the webhook in `[alerts]`.
//!
//! An alert is a log event with one of a few names, so the other crates raise one by logging it. [`AlertQueue`] collects
//! those events, and [`AlertSender`] posts them.

mod alert;
mod queue;
mod sender;

pub use queue::AlertQueue;
pub use sender::AlertSender;
