//! The SFTP step of `snowchute run`.

use snowchute_config::{Pipeline, SftpSource};
use snowchute_core::{Deadline, Error, Project, Result};
use snowchute_sftp::{FetchTrigger, fetch_files};

use crate::command_status::CommandStatus;
use crate::console::{format_count, start_progress_bar};

/// Copies the new files of `source`, which belongs to `pipeline`, and prints the result.
pub async fn fetch_sftp_pipeline(
    project: &Project,
    pipeline: &Pipeline,
    source: &SftpSource,
    is_full_refresh: bool,
) -> Result<CommandStatus> {
    let name = &pipeline.name;
    let trigger = if is_full_refresh { FetchTrigger::FullRefresh } else { FetchTrigger::Timer };
    let _bar = start_progress_bar(&format!("fetching {name}"), None);
    match fetch_files(project, pipeline, source, trigger, &Deadline::default()).await {
        Ok(summary) if summary.match_count == 0 => {
            eprint_line!("{name}: nothing on {} matches {}", source.host, source.to_remote_path(source.glob.as_str()));
        }
        Ok(summary) => print_line!("{name}: fetched {}", format_count(summary.copied_count as u64, "file")),
        Err(usage_error @ Error::Config(_)) => return Err(usage_error),
        Err(error) => {
            eprint_line!("error: {name}: {error}");
            return Ok(CommandStatus::Failure);
        }
    }
    Ok(CommandStatus::Success)
}
