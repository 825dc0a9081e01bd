//! `snowchute convert`

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use snowchute_config::{SecretName, build_convert_options};
use snowchute_convert::LocalFile;
use snowchute_core::{Error, Result};
use snowchute_model::{Input, Options, Output, OutputFile, OutputKind};

use crate::command_status::CommandStatus;
use crate::console::format_count;
use crate::pipeline_args::PipelineArgs;
use crate::sources::list_files;

/// Convert files to the Parquet that a load would stage, without loading them
///
/// All sources are converted as one load, so every output file has the same columns. Each of `child_tables` is written to
/// a subdirectory of its name.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute convert orders.csv.gz --out parquet")]
pub struct Args {
    /// Files or directories to convert
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Output directory; files from an earlier `convert` in it are replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Number of threads [default: one per CPU core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    pipeline_args: PipelineArgs,
}

pub fn run_command(args: Args) -> Result<CommandStatus> {
    let pipeline = args.pipeline_args.build_pipeline("convert", toml::Table::new())?;
    let mut inputs = Vec::new();
    for source in &args.sources {
        for path in list_files(source)? {
            let name = path.display().to_string();
            let blob =
                LocalFile::new(&path).map_err(|error| Error::from_source(format_args!("cannot read {name}"), error))?;
            inputs.push(Input { source: name.as_str().into(), name, captures: Vec::new(), blob: Arc::new(blob) });
        }
    }
    let read_variable = |name: &SecretName| Some((name.secret.clone(), std::env::var(&name.secret).ok()?));
    let archive_secrets = pipeline.iter_archive_secrets().filter_map(read_variable).collect();
    let count_cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let mut options = Options {
        threads: args.threads.map_or_else(count_cores, usize::from),
        ..build_convert_options(&pipeline, Some(archive_secrets))
    };
    let read_secret = |name: &String| Some((name.clone(), std::env::var(name).ok()?));
    options.transforms.secrets =
        pipeline.iter_transform_secrets().filter_map(|name| read_secret(&name.secret)).collect();

    let build_write_error =
        |error: io::Error| Error::from_source(format_args!("cannot write to {}", args.out.display()), error);
    let child_directories = options.children.iter().map(|child| args.out.join(&child.table));
    let directories: Vec<_> = [args.out.clone()].into_iter().chain(child_directories).collect();
    directories.iter().try_for_each(fs::create_dir_all).map_err(build_write_error)?;
    let output = DirectoryOutput { directories, file_count: AtomicUsize::new(0) };
    let summary =
        snowchute_convert::convert_inputs(&inputs, &options, &output).inspect_err(|_| drop(output.discard_files()))?;
    output.publish_files().map_err(build_write_error)?;
    for (summary, directory) in [&summary].into_iter().chain(&summary.children).zip(&output.directories) {
        let rows = format_count(summary.rows_read - summary.rows_rejected, "row");
        let columns = format_count(summary.columns.len() as u64, "column");
        print_line!("wrote {rows} of {columns} to {}", directory.display());
    }
    summary.notes.iter().for_each(|note| print_line!("  note: {}", note.message));
    Ok(CommandStatus::Success)
}

/// Writes files under temporary names, so that a failed conversion leaves the directory unchanged.
struct DirectoryOutput {
    /// The output directory, followed by that of each child table.
    directories: Vec<PathBuf>,
    file_count: AtomicUsize,
}

const TEMP_SUFFIX: &str = ".unfinished";

impl DirectoryOutput {
    /// Returns the output files of `convert` in the directories whose names have `suffix` after `.parquet`.
    fn list_output_files(&self, suffix: &str) -> io::Result<Vec<PathBuf>> {
        let parse_file_number = |name: &str| {
            let number = name.strip_prefix("rows-").or(name.strip_prefix("rejected-"))?;
            number.strip_suffix(suffix)?.strip_suffix(".parquet")?.parse::<u32>().ok()
        };
        let listings = self.directories.iter().map(fs::read_dir).collect::<io::Result<Vec<_>>>()?;
        let entries = listings.into_iter().flatten().collect::<io::Result<Vec<_>>>()?;
        Ok(entries
            .iter()
            .filter(|entry| entry.file_name().to_str().and_then(parse_file_number).is_some())
            .map(|entry| entry.path())
            .collect())
    }

    fn publish_files(&self) -> io::Result<()> {
        self.list_output_files("")?.iter().try_for_each(fs::remove_file)?;
        self.list_output_files(TEMP_SUFFIX)?.iter().try_for_each(|path| fs::rename(path, path.with_extension("")))
    }
}

impl Output for DirectoryOutput {
    fn create_file(&self, kind: OutputKind) -> io::Result<Box<dyn OutputFile + '_>> {
        let (directory, name_prefix) = match kind {
            OutputKind::Rows => (&self.directories[0], "rows"),
            OutputKind::RejectedRows => (&self.directories[0], "rejected"),
            OutputKind::ChildRows(index) => (&self.directories[index + 1], "rows"),
        };
        let number = self.file_count.fetch_add(1, Ordering::Relaxed);
        if number == 0 {
            // A run that was killed can leave temporary files.
            self.list_output_files(TEMP_SUFFIX)?.iter().try_for_each(fs::remove_file)?;
        }
        let file = File::create(directory.join(format!("{name_prefix}-{number:05}.parquet{TEMP_SUFFIX}")))?;
        Ok(Box::new(BufferedFile(BufWriter::with_capacity(64 << 10, file))))
    }

    fn discard_files(&self) -> io::Result<()> {
        self.file_count.store(0, Ordering::Relaxed);
        self.list_output_files(TEMP_SUFFIX)?.iter().try_for_each(fs::remove_file)
    }
}

struct BufferedFile(BufWriter<File>);

impl Write for BufferedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl OutputFile for BufferedFile {
    fn finish_file(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}
