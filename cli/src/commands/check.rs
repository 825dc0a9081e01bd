//! `snowchute check`

use snowchute_core::Result;

use crate::command_status::CommandStatus;
use crate::connection::apply_connection;
use crate::console::format_count;
use crate::global_args::GlobalArgs;

/// Validate the config file and any --connection, without network access
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute check --env prod")]
pub struct Args {}

pub fn run_command(global_args: &GlobalArgs, _: Args) -> Result<CommandStatus> {
    let mut config = global_args.read_config()?;
    // A connection that only the config names is not read, because a CI job may have no connections.toml.
    if let Some(name) = &global_args.connection {
        apply_connection(&mut config, Some(name))?;
    }
    let pipeline_count = config.pipelines.len() as u64;
    print_line!("{} is valid: {}", global_args.get_config_path().display(), format_count(pipeline_count, "pipeline"));
    Ok(CommandStatus::Success)
}
