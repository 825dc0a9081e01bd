//! `snowchute init`

use std::fs;
use std::path::{Path, PathBuf};

use snowchute_config::{FILE_NAME, build_json_schema};
use snowchute_core::{Error, Result};

use crate::command_status::CommandStatus;

const SAMPLE_PATH: &str = "landing/orders/2024-03.csv";

/// Create a starter project that runs locally, without a Snowflake account
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute init my-pipelines")]
pub struct Args {
    /// Project directory, which is created if it does not exist [default: current directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn run_command(args: Args) -> Result<CommandStatus> {
    let directory = args.directory.unwrap_or_default();
    let config = directory.join(FILE_NAME);
    if config.exists() {
        return Err(Error::Config(format!("{} already exists, so nothing was written", config.display())));
    }
    let files = [
        (FILE_NAME, include_str!("../../starter/snowchute.toml")),
        (SAMPLE_PATH, include_str!("../../starter/orders.csv")),
        ("snowchute.schema.json", &format!("{:#}\n", build_json_schema().as_value())),
        // A separate file avoids modifying the project's own .gitignore.
        (".snowchute/.gitignore", "*\n"),
    ];
    for (name, text) in files {
        let path = directory.join(name);
        if !path.exists() {
            write_file(&path, text)
                .map_err(|error| Error::from_source(format_args!("cannot write {}", path.display()), error))?;
            print_line!("wrote {}", path.display());
        }
    }
    print_line!("\nNext:");
    if !directory.as_os_str().is_empty() {
        print_line!("  cd {}", directory.display());
    }
    print_line!("  snowchute run\n  snowchute query 'SELECT order_id, postcode, total, _source FROM orders'");
    Ok(CommandStatus::Success)
}

fn write_file(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
