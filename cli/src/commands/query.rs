//! `snowchute query`

use std::io::{self, BufWriter, IsTerminal};

use futures::TryStreamExt;
use snowchute_core::{Error, Result};

use crate::command_status::CommandStatus;
use crate::console;
use crate::global_args::GlobalArgs;
use crate::render::{CsvEscaping, OutputFormat, Renderer};

/// Run a SQL statement and print its result
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute query 'SELECT country, COUNT(*) FROM orders GROUP BY 1' --format csv")]
pub struct Args {
    /// One SQL statement, in the dialect of the configured warehouse (Snowflake or SQLite)
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// Output format
    #[arg(long, value_enum, default_value = "table")]
    format: OutputFormat,
    /// With `--format csv`, write strings verbatim, without escaping spreadsheet formulas or control characters
    #[arg(long)]
    raw: bool,
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    if args.raw && args.format != OutputFormat::Csv {
        return Err(Error::Config("`--raw` requires `--format csv`".to_owned()));
    }
    let escaping =
        CsvEscaping { escapes_formulas: !args.raw, escapes_controls: !args.raw && io::stdout().is_terminal() };
    let warehouse = snowchute_warehouse::open_warehouse(&global_args.open_project_without_tables()?)?;
    let mut renderer = Renderer::new(BufWriter::new(io::stdout()), args.format).with_csv_escaping(escaping);
    let mut pages = warehouse.stream_query(&args.sql, "query");
    let write_result = loop {
        let Some(page) = pages.try_next().await? else { break renderer.finish_output() };
        if let Err(error) = renderer.write_page(&page) {
            break Err(error);
        }
    };
    console::ignore_broken_pipe(write_result).map(|()| CommandStatus::Success)
}
