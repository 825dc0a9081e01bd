//! Deploys a config to a cloud with Terraform.
//!
//! A [`Deployment`] is a directory next to the config. [`write_packages`] and [`write_terraform_files`] fill it from a
//! [`Spec`], and [`Settings`] supplies its variables. [`Terraform`] plans and applies it, and refuses a plan that would
//! change a resource with data. [`run_smoke_test`] then invokes each function. `docs/deploying.md` is the manual.

mod archive;
mod azure_app;
mod binaries;
mod deployment;
mod eventbridge;
mod filesystem;
mod managed_files;
mod package;
mod plan;
mod preflight;
mod program;
mod settings;
mod smoke_test;
mod spec;
mod terraform;
mod terraform_files;
mod tfvars;

pub use binaries::BinaryArgs;
pub use deployment::{CloudArgs, Deployment};
pub use eventbridge::enable_eventbridge;
pub use package::write_packages;
pub use plan::Plan;
pub use preflight::check_tools_and_logins;
pub use program::defer_interrupts;
pub use settings::Settings;
pub use smoke_test::run_smoke_test;
pub use spec::Spec;
pub use terraform::{Outputs, Terraform};
pub use terraform_files::write_terraform_files;
