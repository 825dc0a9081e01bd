//! Everything that depends on where the process runs: events, deadlines, logs, secrets and identity.
//!
//! A function's `main` is one call to [`serve_function`], which detects the platform (Cloud Run, Azure Functions or
//! Lambda), decodes each event into [`Trigger`]s for a [`Handler`], and responds in the platform's protocol. The CLI
//! needs only [`resolve_config_path`] and [`open_project`]. `docs/functions.md` is the reference.

mod alerts;
mod cloud;
mod dispatch;
mod environment;
mod events;
mod identity;
mod log_fields;
mod logging;
mod platform;
mod project;
mod secrets;
mod serve;
pub mod smoke_test;
mod surplus_timers;
mod trigger;

pub use alerts::{AlertQueue, AlertSender};
pub use project::{open_project, open_project_with_login, resolve_config_path};
pub use secrets::write_secret;
pub use serve::serve_function;
pub use trigger::{Handler, Trigger};
