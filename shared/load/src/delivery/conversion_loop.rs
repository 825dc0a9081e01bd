//! Converts a source and delivers it, and converts it again for as long as the result is outdated.

use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::{Error, ErrorKind, Result};

use super::protocol::{CommitOutcome, DeliveryProtocol, LoadAttempt, LoadRequest};
use crate::context::LoadContext;
use crate::operation::LoadOperation;
use crate::stage::{STAGING_PREFIX, format_decrypted_directory};

/// The maximum number of conversions of one source while concurrent loads keep changing the table's schema.
const MAX_CONVERSION_ATTEMPTS: u32 = 8;

/// Delivers the source of `request`. A refusal is returned only if it holds for the table's current schema.
pub async fn convert_and_deliver(
    context: &LoadContext,
    delivery: &dyn DeliveryProtocol,
    request: LoadRequest<'_>,
) -> Result<AttemptOutcome> {
    let Some(directory) = format_decrypted_directory(&context.pipeline, &request.opened_source.source) else {
        return repeat_conversion(context, delivery, request).await;
    };
    let (source, operation) = (request.opened_source.source.clone(), request.operation);
    let result = match repeat_conversion(context, delivery, request).await {
        // A concurrent attempt that finished first may have deleted this attempt's files.
        Err(error) if error.get_kind() == ErrorKind::Retryable && operation == LoadOperation::Load => {
            Ok(delivery.find_recorded_outcome(&source).await.ok().flatten().ok_or(error)?)
        }
        result => result,
    };
    if matches!(result, Ok(_) | Err(Error::Refused { .. })) {
        context.project.work_bucket.purge_prefix(&format!("{STAGING_PREFIX}{directory}")).await?;
    }
    result
}

async fn repeat_conversion(
    context: &LoadContext,
    delivery: &dyn DeliveryProtocol,
    mut request: LoadRequest<'_>,
) -> Result<AttemptOutcome> {
    if let Some(outcome) = delivery.prepare_load(&mut request).await? {
        return Ok(outcome);
    }
    for attempt in 0..MAX_CONVERSION_ATTEMPTS {
        let LoadAttempt { base_state, result } = delivery.try_load(&request, attempt > 0).await?;
        match result {
            Ok(CommitOutcome::Finished(outcome)) => return Ok(outcome),
            Ok(CommitOutcome::Stale) => {}
            Ok(CommitOutcome::Backdate(time)) => request.opened_source.source.time = time,
            // The user or another process may have changed the table since its schema was cached.
            Err(Error::Refused { .. }) if delivery.has_schema_changed(&base_state).await? => {}
            // This version may have been loaded under other options, and have lost its receipt.
            Err(refusal @ Error::Refused { .. }) if request.operation == LoadOperation::Load => {
                return delivery.find_recorded_outcome(&request.opened_source.source).await?.ok_or(refusal);
            }
            Err(error) => return Err(error),
        }
    }
    Err(context.build_schema_conflict_error())
}
