//! Terminal output that tolerates a closed pipe and does not overwrite progress bars.

use std::fmt;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use snowchute_core::{Error, Result};
use snowchute_model::row_data::unmark_row_data;

/// The progress bars, which are drawn on standard error only if it is a terminal.
static PROGRESS_BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line to standard output.
macro_rules! print_line {
    ($($text:tt)*) => { $crate::console::write_line(std::io::stdout(), format_args!($($text)*)) };
}

/// Prints a line to standard error.
macro_rules! eprint_line {
    ($($text:tt)*) => { $crate::console::write_line(std::io::stderr(), format_args!($($text)*)) };
}

/// Writes `line` with its control characters escaped. Ignores write errors, so that a command completes after its pipe
/// is closed.
pub fn write_line(mut out: impl Write, line: fmt::Arguments) {
    PROGRESS_BARS
        .suspend(|| drop(writeln!(out, "{}", escape_control_chars(&unmark_row_data(&line.to_string()), &['\n']))));
}

/// Runs `prompt` with the progress bars hidden, so that they do not overwrite it. It must not call `write_line`.
pub fn suspend_progress_bars<T>(prompt: impl FnOnce() -> T) -> T {
    PROGRESS_BARS.suspend(prompt)
}

/// Writes a command's entire result to standard output. A closed pipe is not an error.
pub fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    ignore_broken_pipe(write(&mut out).and_then(|()| out.flush()))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(|error| Error::from_source("cannot write JSON", error))?;
    write_stdout(|out| writeln!(out, "{}", escape_json_controls(&unmark_row_data(&json))))
}

pub fn ignore_broken_pipe(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::from_source("cannot write the result", error))
        }
        _ => Ok(()),
    }
}

/// Returns whether `character` can move a terminal's cursor, change its state, or reorder the surrounding text.
fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Returns equivalent JSON in which terminal control characters are written as `\u` escapes.
pub fn escape_json_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character > '~' && is_terminal_control(character) {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Escapes terminal control characters other than `allowed`, because file names and cell values are untrusted.
pub fn escape_control_chars(text: &str, allowed: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_terminal_control(character) && !allowed.contains(&character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Formats a count with its noun, such as `1 row` or `2,175 rows`.
pub fn format_count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Starts a progress bar for `total` items, or a spinner if `total` is unknown or less than 2.
pub fn start_progress_bar(message: &str, total: Option<usize>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total @ 2..) => (ProgressBar::new(total as u64), "{msg} {wide_bar} {pos}/{len} {elapsed}"),
        _ => (ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = PROGRESS_BARS.add(
        bar.with_style(style).with_message(escape_control_chars(message, &[])).with_finish(ProgressFinish::AndClear),
    );
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}
