//! Splits input files into chunks: unpacks each file, detects its format and calls the reader for that format.

mod avro;
mod batch_builder;
mod byte_scanner;
mod capture_scan;
mod csv;
mod excel;
mod fixed_width;
mod format;
mod grid;
mod header_names;
mod json;
mod logical_type;
mod parent_fields;
mod parquet;
mod records;
mod sample_row;
mod stated_totals;
mod text_buffer;
mod trailer;
mod varint;
mod xml;

use std::sync::Arc;

use snowchute_model::{Error, Input, Options, Result, iter_with_prefetch};

pub use self::parquet::{StagedParquet, StagedRows};
use crate::batch::{Batch, InputFile};
use crate::limits::memory::ConversionScope;
use crate::unpack::{Purpose, unpack_input};
use batch_builder::BatchBuilder;
pub use batch_builder::{CrossPassState, ReadSummary};
pub use capture_scan::scan_captures;
pub use stated_totals::StatedTotals;

/// Reads `inputs` in order and passes each batch of chunks to `send_batch`. Stops at the first error.
pub fn read_inputs(
    inputs: &[Input],
    options: &Options,
    cross_pass_state: &mut CrossPassState,
    send_batch: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<ReadSummary> {
    let _memory_scope = ConversionScope::new(inputs.iter().map(|input| input.blob.get_size()).sum());
    let mut builder =
        BatchBuilder::new(options, inputs.iter().any(|input| input.blob.is_remote()), cross_pass_state, send_batch);
    let inputs = Vec::from_iter(inputs.iter().filter(|input| options.read.route.matches_captures(&input.captures)));
    iter_with_prefetch(&inputs, |input| &input.blob).try_for_each(|input| read_input(input, &mut builder))?;
    builder.finish_pass()
}

fn read_input(input: &Input, builder: &mut BatchBuilder) -> Result<()> {
    const SHORT_LINE_BYTES: usize = 100;
    let build_input_file = |name: &str, captures| InputFile {
        name: name.to_owned(),
        source: input.source.clone(),
        captures,
        control_totals: Arc::default(),
    };
    let mut is_first_member = true;
    let skipped = unpack_input(input, &builder.options.archive, Purpose::Load, &mut |member, content| {
        let (route, captures) = (&builder.options.route, [&input.captures, member.get_captures()].concat());
        if !route.matches_captures(&captures) {
            return Ok(());
        }
        // A member that consists of one short line contributes no rows.
        let may_have_rows =
            content.get_head().len() > SHORT_LINE_BYTES || content.get_head().trim_ascii().contains(&b'\n');
        format::read_file(
            &Arc::new(build_input_file(&member.name, route.list_column_captures(&captures))),
            content,
            builder,
        )?;
        let is_later_member = !std::mem::take(&mut is_first_member);
        if is_later_member && may_have_rows && builder.has_unrelated_header && builder.options.archive.members.is_none()
        {
            let cause = "it shares no column with the preceding members; set `members` to those that belong in the \
                         table, or to `*` for all";
            return Err(Error::from_diagnostic(&member.name, cause));
        }
        Ok(())
    })?;
    skipped.inspect(|note| builder.add_note(&build_input_file(&input.name, Vec::new()), note));
    Ok(())
}
