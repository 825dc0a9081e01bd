//! Builds the statements that commit a batch of loads in one request and one transaction.

mod children;
mod hooks;
mod insertion;
mod partition_escapes;
mod planner;
#[cfg(test)]
mod tests;

pub use planner::CommitPlanner;
