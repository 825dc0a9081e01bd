//! `snowchute load`

use futures::{StreamExt, stream};
use snowchute_config::{Mode, check_command_pipeline};
use snowchute_core::storage::Bucket;
use snowchute_core::{ObjectVersion, Result};
use snowchute_load::{LoadOperation, Loader, PipelineLoader};

use crate::command_status::CommandStatus;
use crate::download_args::DownloadArgs;
use crate::global_args::GlobalArgs;
use crate::pipeline_args::PipelineArgs;
use crate::progress::{Operation, ProgressReporter};
use crate::{multipart, sources};

/// Load files, directories or URLs into a table; no config file is required
///
/// Each file is one load, and repeating the command does not load it again. With `--mode replace`, the files of a
/// directory form one load, or all files do if there is no `--key`. Pass `-o multipart=false` to load them separately.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute load cities.csv --table cities
  snowchute load cities.csv --table cities --connection dev
  snowchute load exports/ --table orders --mode merge --key order_id
  snowchute load dealers.json --table vehicles --records vehicles")]
pub struct Args {
    /// Files, directories, HTTP(S) URLs, or gs://, az:// or s3:// objects and prefixes
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Destination table, which is created if it does not exist
    #[arg(long)]
    table: String,
    /// Write mode, which determines how new rows are combined with existing rows
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
    /// Key columns, which identify the row to merge, its versions, or the rows to replace
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    key: Vec<String>,
    /// Force a reload: replace each source's existing rows, and load it even if it was unloaded
    #[arg(long)]
    again: bool,
    /// Change the table's stored write mode and its options to those of this command
    #[arg(long)]
    change_mode: bool,
    #[command(flatten)]
    download_args: DownloadArgs,
    #[command(flatten)]
    pipeline_args: PipelineArgs,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let base_options = toml::Table::from_iter([
        ("table".to_owned(), args.table.into()),
        ("mode".to_owned(), args.mode.as_str().into()),
        ("key".to_owned(), args.key.into()),
    ]);
    let (pipeline, project) =
        (args.pipeline_args.build_pipeline("load", base_options)?, global_args.open_project_or_default()?);
    check_command_pipeline(&project.config, &pipeline)?;
    let resolved = multipart::find_loads(&project, &pipeline, &args.sources, &args.download_args).await?;
    let loader = Loader::new(project.clone())?.build_pipeline_loader(&pipeline)?;
    if args.change_mode {
        loader.change_write_settings().await?;
    }
    let operation = if args.again { LoadOperation::Correct } else { LoadOperation::Load };

    let reporter =
        load_sources(&loader, resolved.iter().map(|resolved| (&resolved.bucket, &resolved.source, operation))).await;
    sources::delete_downloads(&resolved).await?;
    if reporter.refused_count > 0 {
        eprint_line!(
            "Set an option with -o KEY=VALUE. `snowchute inspect SOURCE` suggests the options that a file requires"
        );
    }
    Ok(CommandStatus::from_failure(reporter.waiting_count > 0).combine_status(reporter.print_summary("load")))
}

/// Starts the loads in the order of `sources`, and reports each outcome. Loads with hooks run one at a time.
pub async fn load_sources<'a>(
    loader: &'a PipelineLoader,
    sources: impl ExactSizeIterator<Item = (&'a Bucket, &'a ObjectVersion, LoadOperation)>,
) -> ProgressReporter<'a> {
    let mut reporter = ProgressReporter::new(Operation::Load(loader.get_table_name()), Some(sources.len()));
    let loads = stream::iter(sources).map(|(bucket, source, operation)| async move {
        (&source.name, loader.load_source(bucket, source, operation).await)
    });
    let mut results = loads.buffered(loader.get_load_concurrency());
    while let Some((name, result)) = results.next().await {
        reporter.report_outcome(name, &result);
    }
    reporter
}
