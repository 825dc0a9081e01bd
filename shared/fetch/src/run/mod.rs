//! Runs one slot of a feed.

pub mod item_fetcher;
pub mod item_lister;
pub mod item_pool;
pub mod options;
pub mod slot_run;
pub mod start;
