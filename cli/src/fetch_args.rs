//! The fetch flags of `run`, and the fetch that they control.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use snowchute_config::{ConfigTimestamp, Fetch, ForEachValues, Pipeline, Timezone};
use snowchute_core::{Clock, Deadline, Error, Result};
use snowchute_fetch::{FetchOptions, Fetcher, SlotSelection};

use crate::command_status::CommandStatus;
use crate::console::{format_count, start_progress_bar};

#[derive(clap::Args)]
#[command(next_help_heading = "Fetch options")]
pub struct FetchArgs {
    /// Override the values of a `for_each` name, such as id=1..50 or region=eu,us
    #[arg(long, value_name = "NAME=VALUES", value_parser = parse_override)]
    set: Vec<(String, ForEachValues)>,
    /// Backfill: fetch every slot from this date or timestamp
    #[arg(long, value_name = "TIME", value_parser = parse_bound)]
    from: Option<BackfillBound>,
    /// End of the backfill, inclusive; a date includes the entire day [default: now]
    #[arg(long, value_name = "TIME", requires = "from", value_parser = parse_bound)]
    to: Option<BackfillBound>,
    /// Reset the cursor and fetch everything again; in `append` mode, the result replaces the previously fetched rows
    #[arg(long, conflicts_with = "set")]
    pub full_refresh: bool,
    /// Fetch immediately, even if the server requested a delay with Retry-After
    #[arg(long)]
    resume: bool,
}

fn parse_override(text: &str) -> Result<(String, ForEachValues), String> {
    let (name, values) = text.split_once('=').ok_or("expected a name and its values, like id=1..50")?;
    Ok((name.to_owned(), values.parse()?))
}

/// The value of `--from` or `--to`.
#[derive(Clone, Copy)]
enum BackfillBound {
    /// A day in the pipeline's `timezone`.
    Date(NaiveDate),
    Timestamp(DateTime<Utc>),
}

fn parse_bound(text: &str) -> Result<BackfillBound, String> {
    let ConfigTimestamp(timestamp) = text.parse()?;
    Ok(text.parse().map_or(BackfillBound::Timestamp(timestamp), BackfillBound::Date))
}

impl BackfillBound {
    /// Returns the instants from the first to the last second of a date, or only that of a timestamp.
    fn resolve_range(self, timezone: Timezone) -> RangeInclusive<DateTime<Utc>> {
        let find_start = |date: Option<NaiveDate>| {
            let start = date.and_then(|date| timezone.resolve_wall_clock(date.and_time(NaiveTime::MIN)));
            start.map_or(DateTime::<Utc>::MAX_UTC, |start| start.to_utc())
        };
        match self {
            Self::Date(date) => find_start(Some(date))..=find_start(date.succ_opt()) - TimeDelta::seconds(1),
            Self::Timestamp(timestamp) => timestamp..=timestamp,
        }
    }
}

impl FetchArgs {
    pub fn validate_flags(&self, pipelines: &[&Pipeline]) -> Result<()> {
        let iter_fetches = || pipelines.iter().filter_map(|pipeline| pipeline.get_fetch());
        if self.from.is_some() && !iter_fetches().any(Fetch::depends_on_slot) {
            return Err(Error::Config("`--from` requires a pipeline with `{slot}` in its request".to_owned()));
        }
        let has_sftp = pipelines.iter().any(|pipeline| pipeline.get_sftp().is_some());
        if ((self.full_refresh && !has_sftp) || self.resume) && iter_fetches().next().is_none() {
            return Err(Error::Config("`--full-refresh` and `--resume` require a pipeline with `fetch`".to_owned()));
        }
        match self.set.iter().find(|(name, _)| !iter_fetches().any(|fetch| fetch.for_each.contains_key(name))) {
            Some((name, _)) => {
                Err(Error::Config(format!("`--set` requires a pipeline with `{name}` in its `for_each`")))
            }
            None => Ok(()),
        }
    }
}

/// Fetches the slots that `args` select, and prints the result. `fetch` is the request of `pipeline`.
pub async fn fetch_pipeline(
    fetcher: &Fetcher,
    pipeline: &Pipeline,
    fetch: &Fetch,
    args: &FetchArgs,
    clock: &Clock,
) -> Result<CommandStatus> {
    let name = &pipeline.name;
    if args.from.is_some() && !fetch.depends_on_slot() {
        eprint_line!("{name}: not fetched, since its request has no `{{slot}}`");
        return Ok(CommandStatus::Success);
    }
    let _bar = start_progress_bar(&format!("fetching {name}"), None);
    let timezone = pipeline.timezone.unwrap_or(Timezone::UTC);
    let end = args.to.map_or_else(|| clock.get_time(), |to| *to.resolve_range(timezone).end());
    let slot_selection = match args.from {
        Some(from) => SlotSelection::Between(*from.resolve_range(timezone).start(), end),
        None => SlotSelection::Timer(None),
    };
    let overrides = args.set.iter().filter(|(name, _)| fetch.for_each.contains_key(name)).cloned().collect();
    let options = FetchOptions { overrides, full_refresh: args.full_refresh, ends_pause: args.resume };
    match fetcher.fetch_slots(pipeline, slot_selection, &options, &Deadline::default()).await {
        Ok(summary) if summary.is_paused => {
            eprint_line!("{name}: paused; run this again after the pause, or with `--resume` to end it");
            Ok(CommandStatus::Failure)
        }
        Ok(summary) => {
            print_line!("{name}: fetched {}", format_count(summary.response_count as u64, "new response"));
            summary
                .failure_summary
                .iter()
                .for_each(|reason| eprint_line!("error: {name}: data is missing, because {reason}"));
            Ok(CommandStatus::from_failure(summary.failure_summary.is_some()))
        }
        Err(usage_error @ Error::Config(_)) => Err(usage_error),
        Err(error) => {
            eprint_line!("error: {name}: {error}");
            Ok(CommandStatus::Failure)
        }
    }
}
