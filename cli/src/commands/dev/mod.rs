//! `snowchute dev`

mod emulator;
#[cfg(test)]
mod tests;
mod watcher;

use std::time::Duration;

use snowchute_config::ConfigDuration;
use snowchute_core::{Deadline, Result};
use snowchute_host::{AlertQueue, AlertSender};

use crate::command_status::CommandStatus;
use crate::global_args::GlobalArgs;
use crate::logging::print_timestamped;
use emulator::Emulator;

/// Run the three functions locally, watching the landing directory and firing schedules
///
/// The config is reloaded when it is saved, and refused sources are retried with the new options. It is safe to stop
/// with Ctrl-C at any time.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute dev --settle 10s")]
pub struct Args {
    /// Debounce interval: how long a file must be unchanged before it is considered complete
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    settle: ConfigDuration,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args, alert_queue: AlertQueue) -> Result<CommandStatus> {
    tokio::select! {
        result = run_emulator(global_args, args.settle.0.to_std().unwrap_or_default(), alert_queue) => result,
        _ = tokio::signal::ctrl_c() => Ok(CommandStatus::Success),
    }
}

async fn run_emulator(global_args: &GlobalArgs, debounce: Duration, alert_queue: AlertQueue) -> Result<CommandStatus> {
    let read_config = || std::fs::read(global_args.get_config_path()).ok();
    let mut config = read_config();
    let start_project = || -> Result<_> {
        let project = global_args.open_project()?;
        Ok((Emulator::start_project(project.clone(), debounce)?, AlertSender::new(project, alert_queue.clone())))
    };
    let (mut emulator, mut alert_sender) = start_project()?;
    let mut last_error = None;
    loop {
        let error = emulator.poll_triggers().await.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            print_timestamped(format_args!("error: {error}"));
        }
        last_error = error;
        alert_sender.post_new_alerts(&Deadline::default()).await;
        let latest_config = read_config();
        tokio::time::sleep(emulator.get_poll_interval()).await;
        // The file must be unchanged across two reads, because an editor can truncate it before writing.
        if latest_config != config && latest_config == read_config() {
            config = latest_config;
            print_timestamped("the config has changed");
            match start_project() {
                Ok(started) => (emulator, alert_sender) = started,
                Err(error) => print_timestamped(format_args!("error: {error}; continuing with the last valid config")),
            }
        }
    }
}
