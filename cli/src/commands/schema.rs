//! `snowchute schema`

use snowchute_config::build_json_schema;
use snowchute_core::Result;

use crate::command_status::CommandStatus;
use crate::console;

/// Print the JSON Schema of the config file, for editor completion and validation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute schema > snowchute.schema.json")]
pub struct Args {}

pub fn run_command() -> Result<CommandStatus> {
    console::print_json(&build_json_schema()).map(|()| CommandStatus::Success)
}
