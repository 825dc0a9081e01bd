//! `snowchute doctor`

use std::cell::Cell;

use snowchute_core::Result;

use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::doctor::{self, CheckResult, LiveOptions};
use crate::global_args::GlobalArgs;

/// Test permissions and configuration against the real services, and suggest fixes
///
/// The checks use your credentials, resume the warehouse, and delete the objects that they create.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snowchute doctor --env prod\n  snowchute doctor --live")]
pub struct Args {
    /// Also load test files into a scratch schema, and verify the behavior that exactly-once loading relies on
    #[arg(long)]
    live: bool,
    /// Number of transactions that compete for one lock in the `--live` checks
    #[arg(long, value_name = "COUNT", default_value_t = 200, requires = "live")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    commits: u32,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let failure_count = Cell::new(0);
    let print_result = |result| match result {
        CheckResult::Observation(text) => print_line!("info  {}", text.replace('\n', " ")),
        CheckResult::Passed { subject } => print_line!("ok    {subject}"),
        CheckResult::Failed { subject, cause, fix } => {
            failure_count.set(failure_count.get() + 1);
            print_line!("FAIL  {subject}\n      cause: {}\n      fix: {fix}", cause.replace('\n', " "));
        }
    };
    let project = if global_args.connection.is_some() {
        global_args.open_project_or_default()?
    } else {
        global_args.open_project()?
    };
    let live = args.live.then_some(LiveOptions { commit_count: args.commits });
    doctor::run_checks(&project, live, &print_result).await?;
    print_line!("{} found", format_count(failure_count.get(), "problem"));
    Ok(if failure_count.get() == 0 { CommandStatus::Success } else { CommandStatus::Failure })
}
