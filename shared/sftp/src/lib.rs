//! Copies the files that an `sftp://` URL matches to a [`Mirror`](snowchute_core::storage::Mirror) in the work bucket,
//! where the loader reads them like the files of any bucket. Nothing on the server is modified.
//!
//! A version of a file is its path, size and modification time. The mirror records the versions that were copied, so a
//! run has no state that it could lose: it lists the server, and downloads the difference.
//!
//! | Module | Purpose |
//! |---|---|
//! | `run`, `run_state` | Run one fetch, and record its status for `status` and the sweep |
//! | `listing` | Lists the remote files that match the glob |
//! | `download` | Waits until a file has stopped changing, and stores its segments |
//! | `preview` | Reads a file without storing it |
//! | `remote_file` | Reads one version of a file across dropped connections |
//! | `client`, `host_key`, `login` | Open a session: verify the server, and authenticate the user |

mod client;
mod download;
mod error;
mod host_key;
mod listing;
mod login;
mod preview;
mod remote_file;
mod run;
mod run_state;

pub use preview::open_next_file;
pub use run::{FetchSummary, FetchTrigger, fetch_files};
pub use run_state::{RunState, RunStatus};
