//! The `snowchute` command.
//!
//! `commands` has one module for each subcommand. The other modules hold the flags, source resolution and output that
//! several subcommands share.

#[macro_use]
mod console;
mod archive_selection;
mod backlog;
mod command_status;
mod commands;
mod connection;
mod deploy;
mod doctor;
mod download_args;
mod fetch_args;
mod global_args;
mod logging;
mod multipart;
mod pipeline_args;
mod progress;
mod render;
mod selection;
mod sftp;
mod sources;
mod status;
mod table_filter;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use snowchute_core::{Error, Result};

use command_status::CommandStatus;
use commands::{
    check, completions, convert, dbt_sources, deployment, dev, init, inspect, load, query, reconcile, rejects, reload,
    run, schema, secret, unload,
};
use global_args::GlobalArgs;

/// Load files and HTTP APIs into Snowflake, exactly once.
#[derive(Parser)]
#[command(
    version,
    after_help = "Quick start:
  snowchute init
  snowchute run
  snowchute query 'SELECT order_id, postcode, total, _source FROM orders'

Exit status: 0 on success, 1 if a load was refused or failed, 2 for invalid arguments or config."
)]
struct Cli {
    #[command(flatten)]
    global_args: GlobalArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Inspect(inspect::Args),
    Load(load::Args),
    Run(run::Args),
    Dev(dev::Args),
    Query(query::Args),
    Status(commands::status::Args),
    Rejects(rejects::Args),
    Check(check::Args),
    Convert(convert::Args),
    Doctor(commands::doctor::Args),
    Package(commands::deploy::PackageArgs),
    Plan(commands::deploy::PlanArgs),
    Deploy(commands::deploy::DeployArgs),
    Destroy(commands::deploy::DestroyArgs),
    Secret(secret::Args),
    #[command(hide = true)]
    Deployment(deployment::Args),
    Reload(reload::Args),
    Unload(unload::Args),
    Reconcile(reconcile::Args),
    DbtSources(dbt_sources::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let Cli { global_args, command } = Cli::parse();
    match run_command(&global_args, command) {
        Ok(CommandStatus::Success) => ExitCode::SUCCESS,
        Ok(CommandStatus::Failure) => ExitCode::FAILURE,
        Err(error) => {
            eprint_line!("error: {error}");
            ExitCode::from(if matches!(error, Error::Config(_)) { 2 } else { 1 })
        }
    }
}

fn run_command(global_args: &GlobalArgs, command: Command) -> Result<CommandStatus> {
    let alert_queue = logging::init_logging(matches!(command, Command::Dev(_)));
    match command {
        Command::Init(args) => init::run_command(args),
        Command::Inspect(args) => run_async(inspect::run_command(global_args, args)),
        Command::Dev(args) => run_async(dev::run_command(global_args, args, alert_queue)),
        Command::Status(args) => run_async(commands::status::run_command(global_args, args)),
        Command::Rejects(args) => run_async(rejects::run_command(global_args, args)),
        Command::DbtSources(args) => run_async(dbt_sources::run_command(global_args, args)),
        Command::Schema(_) => schema::run_command(),
        Command::Completions(args) => completions::run_command(args, Cli::command()),
        Command::Load(args) => run_async(load::run_command(global_args, args)),
        Command::Run(args) => run_async(run::run_command(global_args, args, alert_queue)),
        Command::Query(args) => run_async(query::run_command(global_args, args)),
        Command::Check(args) => check::run_command(global_args, args),
        Command::Convert(args) => convert::run_command(args),
        Command::Doctor(args) => run_async(commands::doctor::run_command(global_args, args)),
        Command::Package(args) => commands::deploy::run_package(global_args, args),
        Command::Plan(args) => run_async(commands::deploy::run_plan(global_args, args)),
        Command::Deploy(args) => run_async(commands::deploy::run_deploy(global_args, args)),
        Command::Destroy(args) => run_async(commands::deploy::run_destroy(global_args, args)),
        Command::Secret(args) => run_async(secret::run_command(global_args, args)),
        Command::Deployment(args) => deployment::run_command(global_args, args),
        Command::Reload(args) => run_async(reload::run_command(global_args, args)),
        Command::Unload(args) => run_async(unload::run_command(global_args, args)),
        Command::Reconcile(args) => run_async(reconcile::run_command(global_args, args)),
    }
}

fn run_async(command: impl Future<Output = Result<CommandStatus>>) -> Result<CommandStatus> {
    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Error::from_source("cannot start the async runtime", error))?;
    let status = runtime.block_on(command);
    // Does not wait for a query that is still running after its output pipe was closed.
    runtime.shutdown_background();
    status
}
