//! Separates the trailer of a text file from its rows.

use std::sync::Arc;

use snowchute_model::Result;

use super::batch_builder::BatchBuilder;
use super::stated_totals::StatedTotals;
use super::text_buffer::TextBuffer;
use crate::batch::InputFile;

/// Calls `read_format` with `text`. If the options have a trailer, the last line is omitted from it and is parsed here.
pub fn read_rows(
    file: &Arc<InputFile>,
    mut text: TextBuffer,
    builder: &mut BatchBuilder,
    read_format: fn(&Arc<InputFile>, &mut TextBuffer, &mut BatchBuilder) -> Result<()>,
) -> Result<()> {
    let options = builder.options;
    let Some(trailer) = &options.trailer else { return read_format(file, &mut text, builder) };
    text.withhold_last_line();
    read_format(file, &mut text, builder)?;
    builder.trailers.push(StatedTotals::parse_trailer(file, &text, trailer, options)?);
    builder.rows_skipped += 1;
    Ok(())
}
