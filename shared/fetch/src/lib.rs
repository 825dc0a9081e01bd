//! Fetches the request in a pipeline's `fetch` table, and writes the responses and a manifest to the work bucket.
//!
//! A [`Fetcher`] selects the slots that are due and starts a *run* for each. A run has one *item* for each combination
//! of `for_each` values, and an item has one or more *pages*.
//!
//! Each response is stored under a unique key and recorded in a checkpoint, so a run can stop at any point. A response
//! is loaded only if a manifest lists it. The manifests of a slot are numbered, are created only if absent, and never
//! add an item that an earlier one has. This prevents an item from loading twice, without a lock.
//!
//! Incremental requests overlap: a cursor advances only past values that can no longer arrive, and `unload` rewinds it.
//! The loader skips the records that the table already has.
//!
//! The modules, from the entry point down:
//!
//! | Module | Purpose |
//! |---|---|
//! | `fetcher`, `invocation` | Run the slots that `scheduler` selects |
//! | `run` | Fetches the items of one slot concurrently, and writes its manifest |
//! | `export_job` | Submits and polls the job of one item, if the pipeline has `fetch.job` |
//! | `pagination` | Fetches the pages of one item. Each style is a file in `pagination/styles` |
//! | `response` | Validates, inspects and stores one response |
//! | `http`, `auth` | Send one authenticated request |
//! | `state` | Reads and writes checkpoints, manifests, and the limits that a connection shares |

mod auth;
mod cursor;
mod download;
mod error;
mod export_job;
mod fan_out;
mod feed;
mod fetcher;
mod hash_input;
mod http;
mod invocation;
mod pagination;
mod preview;
mod redaction;
mod response;
mod run;
mod scheduler;
mod state;
mod status;

pub use download::download_response;
pub use fetcher::Fetcher;
pub use invocation::FetchSummary;
pub use preview::download_first_page;
pub use response::page::Download;
pub use run::options::{FetchOptions, Overrides};
pub use scheduler::SlotSelection;
pub use state::unfinished_run::RunStatus;
pub use status::{FetchStatus, UnfinishedSlot, read_status};
