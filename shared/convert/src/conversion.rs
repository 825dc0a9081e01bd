//! Repeats passes over a load until its types are final.

use std::borrow::Cow;

use snowchute_model::row_data::redact_row_data;
use snowchute_model::{Error, Input, Options, Output, Result};

use crate::batch::widen_capture_column;
use crate::pass::run_pass;
use crate::pass_result::PassResult;
use crate::read::{CrossPassState, StatedTotals};
use crate::summary::{ConversionSummary, build_summary, validate_load};
use crate::unpack::verify_messages;

/// Two complete passes determine the types. Another is needed only if a late field is bound to another field's column.
const MAX_PASSES: u32 = 5;

/// Converts `inputs`, as one load, into Parquet files that all have the same columns. On failure, `output` may hold
/// files that the caller must discard.
pub fn convert_inputs(inputs: &[Input], options: &Options, output: &dyn Output) -> Result<ConversionSummary> {
    let result = run_passes(inputs, &share_secrets(options), output);
    match result.as_ref().err().and_then(|error| widen_capture_column(options, error)) {
        Some(widened_options) => {
            output.discard_files().map_err(Error::Output)?;
            convert_inputs(inputs, &widened_options, output)
        }
        None if matches!(result, Err(Error::Invalid(_) | Error::InvalidRows { .. })) => {
            verify_messages(inputs, &options.read.archive.pgp).and(result)
        }
        None => result,
    }
}

/// Returns `options` with its secrets copied to its children.
fn share_secrets(options: &Options) -> Cow<'_, Options> {
    let mut shared = Cow::Borrowed(options);
    for index in 0..options.children.len() {
        shared.to_mut().children[index].options.transforms.secrets.clone_from(&options.transforms.secrets);
    }
    shared
}

fn run_passes(inputs: &[Input], options: &Options, output: &dyn Output) -> Result<ConversionSummary> {
    let name = inputs.first().map_or("", |input| &input.source);
    let (mut schemas, mut state) = (Vec::new(), CrossPassState::default());
    let (mut pass_count, mut is_first) = (0, true);
    while pass_count < MAX_PASSES {
        let mut result = run_pass(inputs, options, output, schemas, &mut state, std::mem::take(&mut is_first));
        if options.has_hidden_values() {
            redact_reader_messages(&mut result);
        }
        let pass_result = result?;
        if std::mem::take(&mut state.has_stale_schema) {
            output.discard_files().map_err(Error::Output)?;
            schemas = Vec::new();
            continue;
        }
        if !pass_result.must_repeat {
            pass_result.trailers.iter().try_for_each(StatedTotals::verify_totals)?;
        }
        if !pass_result.is_partial {
            pass_count += 1;
            validate_load(&pass_result, options).map_err(|mut cause| {
                // The names of the fields are cleartext if a file lacks its header.
                if !options.transforms.protected_fields.is_empty() {
                    cause.message = redact_row_data(&cause.message);
                }
                Error::from_diagnostic(name, cause)
            })?;
        }
        if !pass_result.must_repeat {
            return Ok(ConversionSummary { dialect: state.dialect, ..build_summary(pass_result, options, pass_count) });
        }
        output.discard_files().map_err(Error::Output)?;
        schemas = pass_result.list_schemas();
    }
    Err(Error::from_diagnostic(name, "its columns differ each time it is read; declare them in `columns`"))
}

/// A reader's errors and notes quote complete lines, which can include the values of unselected, excluded or hashed fields.
fn redact_reader_messages(result: &mut Result<PassResult>) {
    let diagnostics = match result {
        Ok(pass_result) => pass_result.notes.as_mut_slice(),
        Err(Error::Invalid(diagnostic)) => std::slice::from_mut(diagnostic),
        Err(_) => &mut [],
    };
    diagnostics.iter_mut().for_each(|diagnostic| diagnostic.message = redact_row_data(&diagnostic.message));
}
