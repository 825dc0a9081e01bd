//! Prints the outcome of each source, a progress bar and a final summary.

use indicatif::ProgressBar;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::receipts::{Receipt, ReceiptState};
use snowchute_core::{Error, Result};

use crate::command_status::CommandStatus;
use crate::console::{format_count, start_progress_bar};

/// The operation whose progress is reported.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// Loads into the given table.
    Load(&'a str),
    /// Extracts to the given location.
    Extract(&'a str),
}

pub struct ProgressReporter<'a> {
    operation: Operation<'a>,
    bar: ProgressBar,
    completed_count: u64,
    /// The number of rows loaded or members extracted.
    item_count: u64,
    pub submitted_count: u64,
    pub refused_count: u64,
    pub waiting_count: u64,
    /// The distinct error messages. An outage fails every source with the same message.
    failures: Vec<String>,
}

impl<'a> ProgressReporter<'a> {
    pub fn new(operation: Operation<'a>, total: Option<usize>) -> Self {
        let message = match operation {
            Operation::Load(table) => format!("loading {table}"),
            Operation::Extract(destination) => format!("extracting to {destination}"),
        };
        Self {
            operation,
            bar: start_progress_bar(&message, total),
            completed_count: 0,
            item_count: 0,
            submitted_count: 0,
            refused_count: 0,
            waiting_count: 0,
            failures: Vec::new(),
        }
    }

    pub fn report_outcome(&mut self, source: &str, result: &Result<AttemptOutcome>) {
        self.bar.inc(1);
        match result {
            Ok(AttemptOutcome::Done(receipt)) => {
                self.completed_count += 1;
                self.item_count += count_loaded_rows(receipt);
                match self.operation {
                    Operation::Load(_) => print_line!("loaded {source}: {}", describe_rows(receipt)),
                    Operation::Extract(_) => {
                        print_line!("extracted {source}: {}", format_count(receipt.read_count, "member"))
                    }
                }
                print_notes(receipt);
            }
            Ok(AttemptOutcome::Submitted(receipt)) => {
                self.submitted_count += 1;
                print_line!("sent {source} to Snowpipe: {}", describe_rows(receipt));
                print_notes(receipt);
            }
            Ok(AttemptOutcome::AlreadyLoaded(Receipt { load_id: None, .. })) => {}
            Ok(
                AttemptOutcome::AlreadyLoaded(_)
                | AttemptOutcome::AlreadyFinal(ReceiptState::Loaded | ReceiptState::Submitted),
            ) => {
                print_line!("{source} was loaded before")
            }
            Ok(AttemptOutcome::AlreadyFinal(ReceiptState::Unloaded)) => {
                print_line!("{source} was unloaded; `snowchute reload` loads it again")
            }
            Ok(AttemptOutcome::AlreadyFinal(_)) => {
                self.refused_count += 1;
                print_line!("{source} was refused before; `snowchute status` shows the reason")
            }
            Ok(AttemptOutcome::Waiting(reason)) => {
                self.waiting_count += 1;
                print_line!("{source} waits: {reason}");
            }
            Ok(AttemptOutcome::SourceChanged) => self.report_error(&Error::SourceChanged(source.to_owned())),
            Ok(AttemptOutcome::Refused(reason)) | Err(Error::Refused { message: reason, .. }) => {
                self.refused_count += 1;
                eprint_line!("refused: {reason}");
            }
            Err(error) => self.report_error(error),
        }
    }

    pub fn report_error(&mut self, error: &Error) {
        let message = error.to_string();
        if !self.failures.contains(&message) {
            eprint_line!("error: {message}");
            self.failures.push(message);
        }
    }

    /// Prints a summary that starts with `name`, and returns `Failure` if any source was refused or failed.
    pub fn print_summary(self, name: &str) -> CommandStatus {
        self.bar.finish_and_clear();
        let mut parts = Vec::new();
        parts.extend((self.completed_count > 0).then(|| match self.operation {
            Operation::Load(table) => {
                format!(
                    "{} from {} into {table}",
                    format_count(self.item_count, "row"),
                    format_count(self.completed_count, "source")
                )
            }
            Operation::Extract(destination) => {
                format!(
                    "{} from {} to {destination}",
                    format_count(self.item_count, "member"),
                    format_count(self.completed_count, "archive")
                )
            }
        }));
        parts.extend((self.submitted_count > 0).then(|| format!("{} sent to Snowpipe", self.submitted_count)));
        parts.extend((self.waiting_count > 0).then(|| format!("{} waiting", self.waiting_count)));
        parts.extend((self.refused_count > 0).then(|| format!("{} refused", self.refused_count)));
        parts.extend((!self.failures.is_empty()).then(|| "not finished, and safe to run again".to_owned()));
        print_line!("{name}: {}", if parts.is_empty() { "nothing new".to_owned() } else { parts.join("; ") });
        CommandStatus::from_failure(self.refused_count > 0 || !self.failures.is_empty())
    }
}

pub fn count_loaded_rows(receipt: &Receipt) -> u64 {
    receipt.read_count - receipt.rejected - receipt.superseded.unwrap_or(0) - receipt.skipped
}

/// Formats the row counts of `receipt`, such as `3 rows (5 read, 1 rejected, 1 superseded)`.
pub fn describe_rows(receipt: &Receipt) -> String {
    let counts =
        [(receipt.rejected, "rejected"), (receipt.superseded.unwrap_or(0), "superseded"), (receipt.skipped, "skipped")];
    let others: String =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, label)| format!(", {count} {label}")).collect();
    let rows = format_count(count_loaded_rows(receipt), "row");
    if others.is_empty() { rows } else { format!("{rows} ({} read{others})", receipt.read_count) }
}

pub fn print_notes(receipt: &Receipt) {
    receipt.drift.iter().for_each(|change| print_line!("  drift: {change}"));
    receipt.notes.iter().for_each(|note| print_line!("  note: {note}"));
}
