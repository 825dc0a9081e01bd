//! Runs one attempt on one source and writes its receipts. Both loading and extraction use this module.

use std::time::Duration;

use snowchute_config::Pipeline;
use snowchute_config::object_keys::is_escaped_key;

use crate::directory::find_source;
use crate::function_limits::{check_function_limits, is_receipt_final};
use crate::receipts::{
    ANY_VERSION_HASH, FUNCTION_LIMITS, INVALID_KEY_VERSION_HASH, Receipt, ReceiptState, ReceiptStore, ReceiptSummary,
    Report, SourceReceipts, hash_source_name,
};
use crate::storage::Bucket;
use crate::storage::invalid_keys::escape_invalid_key;
use crate::{Deadline, Error, ErrorKind, ExecutionMode, ObjectVersion, Result, generate_unique_suffix};

/// A timeout counts against the source only if its attempt started with at least this fraction of the function's time.
const MIN_TIMEOUT_FRACTION: f32 = 0.8;

/// The result of an attempt that needs no redelivery.
#[derive(Clone, Debug)]
pub enum AttemptOutcome {
    /// The source was loaded or extracted by this attempt.
    Done(Receipt),
    /// The ledger already had the load, and this attempt wrote the missing receipt.
    AlreadyLoaded(Receipt),
    /// The source was submitted to Snowpipe, which loads it asynchronously.
    Submitted(Receipt),
    /// The source was skipped, because it already has this final state.
    AlreadyFinal(ReceiptState),
    /// This attempt refused the source, for the given reason.
    Refused(String),
    /// The source is not ready, for the given reason. No receipt is written, so it stays pending.
    Waiting(String),
    /// The source was deleted or overwritten.
    SourceChanged,
}

/// Runs attempts for one pipeline and destination under one deadline.
pub struct AttemptRunner<'a> {
    pub pipeline: &'a str,
    pub receipts: &'a ReceiptStore,
    pub fingerprint: &'a str,
    pub deadline: &'a Deadline,
}

impl AttemptRunner<'_> {
    /// Runs `task` on the current version of the object at `key`, unless that version has a final receipt.
    pub async fn process_object<Task>(
        &self,
        bucket: &Bucket,
        key: &str,
        task: impl FnOnce(ObjectVersion) -> Task,
    ) -> Result<AttemptOutcome>
    where
        Task: Future<Output = Result<AttemptOutcome>>,
    {
        let key = &escape_invalid_key(key);
        let lookup = async { futures::try_join!(bucket.head_object(key), self.receipts.list_source_receipts(key)) };
        let (source, history) = self.record_failure(key, self.deadline.run_with_deadline(lookup).await).await?;
        let Some(source) = source else {
            return if is_escaped_key(key) {
                self.refuse_invalid_key(key).await
            } else {
                Ok(AttemptOutcome::SourceChanged)
            };
        };
        self.process_if_pending(bucket, source, &history, bucket.head_object(key), task).await
    }

    /// Runs `task` on the current version of the directory `name`, unless that version has a final receipt.
    pub async fn process_directory<Task>(
        &self,
        bucket: &Bucket,
        pipeline: &Pipeline,
        name: &str,
        task: impl FnOnce(ObjectVersion) -> Task,
    ) -> Result<AttemptOutcome>
    where
        Task: Future<Output = Result<AttemptOutcome>>,
    {
        let lookup =
            async { futures::try_join!(find_source(bucket, pipeline, name), self.receipts.list_source_receipts(name)) };
        match self.record_failure(name, self.deadline.run_with_deadline(lookup).await).await? {
            (Some(source), history) => {
                self.process_if_pending(bucket, source, &history, find_source(bucket, pipeline, name), task).await
            }
            (None, _) => Ok(AttemptOutcome::SourceChanged),
        }
    }

    /// `current_version` is awaited only if a local file was still being written.
    async fn process_if_pending<Task>(
        &self,
        bucket: &Bucket,
        mut source: ObjectVersion,
        history: &SourceReceipts,
        current_version: impl Future<Output = Result<Option<ObjectVersion>>>,
        task: impl FnOnce(ObjectVersion) -> Task,
    ) -> Result<AttemptOutcome>
    where
        Task: Future<Output = Result<AttemptOutcome>>,
    {
        if let Some(receipt) = history.find_final_receipt(&source.version_hash, self.fingerprint)
            && is_receipt_final(&receipt.state, self.deadline.get_execution_mode())
        {
            return Ok(AttemptOutcome::AlreadyFinal(receipt.state.clone()));
        }
        let has_waited = self.deadline.run_with_deadline(bucket.wait_for_writers(&source)).await;
        if self.record_failure(&source.name, has_waited).await? {
            let Some(current) = current_version.await? else { return Ok(AttemptOutcome::SourceChanged) };
            source = current;
        }
        source.is_overwrite = history.has_other_load(&source.version_hash);
        self.process_source(&source, history, task(source.clone())).await
    }

    /// Returns `result` unchanged. If its error leaves the source `name` pending, records the error for `status`.
    async fn record_failure<T>(&self, name: &str, result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && matches!(error.get_kind(), ErrorKind::Retryable | ErrorKind::Config)
        {
            let receipt = Receipt { reason: Some(error.to_string()), ..Receipt::from_source_name(name) };
            let write = self.receipts.write_receipt(ANY_VERSION_HASH, &ReceiptState::Failed, &receipt);
            // This error is ignored because the work bucket may be the cause of `result`, which the caller reports.
            let _ = self.deadline.run_with_deadline(write).await;
        }
        result
    }

    /// Runs `task` even if `history` has a final receipt, and records its outcome.
    pub async fn process_source(
        &self,
        source: &ObjectVersion,
        history: &SourceReceipts,
        task: impl Future<Output = Result<AttemptOutcome>>,
    ) -> Result<AttemptOutcome> {
        match self.deadline.get_execution_mode() {
            ExecutionMode::Function { timeout } => self.process_in_function(source, history, timeout, task).await,
            ExecutionMode::Command => {
                self.record_outcome(source, history, self.deadline.run_with_deadline(task).await).await
            }
        }
    }

    /// Also records crashes and timeouts, and refuses a source that has caused too many. A function needs this because
    /// its events are redelivered automatically.
    async fn process_in_function(
        &self,
        source: &ObjectVersion,
        history: &SourceReceipts,
        timeout: Duration,
        task: impl Future<Output = Result<AttemptOutcome>>,
    ) -> Result<AttemptOutcome> {
        let ObjectVersion { name, version_hash, .. } = source;
        if let Err(cause) = check_function_limits(history, version_hash, timeout, self.receipts.get_clock().get_time())
        {
            let reason = format!("{name} {cause}. Use `snowchute run`, which has no deadline, or split the file");
            return self.refuse_source(name, version_hash, FUNCTION_LIMITS, reason).await;
        }
        let (token, empty_receipt) = (generate_unique_suffix(), Receipt::from_source_name(name));
        let attempted = ReceiptState::Attempted(token.clone());
        self.receipts.write_receipt(version_hash, &attempted, &empty_receipt).await?;
        let had_full_timeout = self.deadline.get_remaining_time() >= Some(timeout.mul_f32(MIN_TIMEOUT_FRACTION));
        let result = self.deadline.run_with_deadline(task).await;
        let record = async {
            let has_timed_out = had_full_timeout && self.deadline.get_remaining_time() == Some(Duration::ZERO);
            match result {
                Err(Error::Cancelled) if has_timed_out => {
                    self.receipts.write_receipt(version_hash, &ReceiptState::TimedOut(token), &empty_receipt).await?;
                    Err(Error::Cancelled)
                }
                result => self.record_outcome(source, history, result).await,
            }
        };
        // The task did not crash the process, so its `attempted` receipt is removed even if recording fails.
        let cleanup = async {
            if let Err(error) = self.receipts.remove_receipt(&hash_source_name(name), version_hash, &attempted).await {
                tracing::warn!(pipeline = self.pipeline, source = name, "{error}");
            }
        };
        futures::join!(record, cleanup).0
    }

    async fn record_outcome(
        &self,
        source: &ObjectVersion,
        history: &SourceReceipts,
        result: Result<AttemptOutcome>,
    ) -> Result<AttemptOutcome> {
        let ObjectVersion { name, version_hash, .. } = source;
        let (name_hash, empty_receipt) = (hash_source_name(name), Receipt::from_source_name(name));
        let iter_states = || history.iter_version(version_hash).map(|receipt| &receipt.state);
        if history.find_failure().is_some() && matches!(result, Ok(_) | Err(Error::Refused { .. })) {
            self.receipts.remove_receipt(&name_hash, ANY_VERSION_HASH, &ReceiptState::Failed).await?;
        }
        let outcome = match result {
            Err(Error::Refused { message, invalid_rows, .. }) => {
                if !invalid_rows.is_empty() {
                    self.receipts.write_report(version_hash, &Report { source: name.clone(), invalid_rows }).await?;
                } else if iter_states().any(|state| matches!(state, ReceiptState::Refused(_))) {
                    self.receipts.remove_report(&name_hash, version_hash).await?;
                }
                return self.refuse_source(name, version_hash, self.fingerprint, message).await;
            }
            Err(error @ Error::SourceChanged(_)) => {
                tracing::warn!(event = "source_gone", pipeline = self.pipeline, source = name, "{error}");
                return Ok(AttemptOutcome::SourceChanged);
            }
            // A failed `reload` leaves no data missing, so it is not recorded.
            result if iter_states().any(|state| *state == ReceiptState::Loaded) => result?,
            result => self.record_failure(name, result).await?,
        };
        let (new_state, receipt) = match &outcome {
            AttemptOutcome::Done(receipt) | AttemptOutcome::AlreadyLoaded(receipt) => (&ReceiptState::Loaded, receipt),
            AttemptOutcome::Submitted(receipt) => (&ReceiptState::Submitted, receipt),
            AttemptOutcome::AlreadyFinal(state) => (state, &empty_receipt),
            AttemptOutcome::Refused(_) | AttemptOutcome::Waiting(_) | AttemptOutcome::SourceChanged => {
                return Ok(outcome);
            }
        };
        self.receipts.write_receipt(version_hash, new_state, receipt).await?;
        for ReceiptSummary { state, .. } in history.iter_version(version_hash) {
            if state != new_state
                && matches!(state, ReceiptState::Attempted(_) | ReceiptState::TimedOut(_) | ReceiptState::Refused(_))
            {
                self.receipts.remove_receipt(&name_hash, version_hash, state).await?;
            }
        }
        Ok(outcome)
    }

    async fn refuse_invalid_key(&self, key: &str) -> Result<AttemptOutcome> {
        let history = self.receipts.list_source_receipts(key).await?;
        if let Some(receipt) = history.find_final_receipt(INVALID_KEY_VERSION_HASH, self.fingerprint) {
            return Ok(AttemptOutcome::AlreadyFinal(receipt.state.clone()));
        }
        let reason = format!(
            "{key} cannot be read, because the part of its name marked ␀ is empty, `.` or `..`, has a control \
             character, or is not UTF-8. Copy it to another name"
        );
        self.refuse_source(key, INVALID_KEY_VERSION_HASH, self.fingerprint, reason).await
    }

    /// Logs the `load_refused` alert and writes the receipt. The refusal is final while the pipeline's fingerprint
    /// equals `fingerprint`.
    pub async fn refuse_source(
        &self,
        name: &str,
        version_hash: &str,
        fingerprint: &str,
        reason: String,
    ) -> Result<AttemptOutcome> {
        // Logging first means that a crash between the two steps repeats the alert instead of losing it.
        let (pipeline, version) = (self.pipeline, version_hash);
        tracing::error!(event = "load_refused", pipeline, source = name, version, fingerprint, "{reason}");
        let receipt = Receipt { reason: Some(reason.clone()), ..Receipt::from_source_name(name) };
        self.receipts.write_receipt(version_hash, &ReceiptState::Refused(fingerprint.to_owned()), &receipt).await?;
        Ok(AttemptOutcome::Refused(reason))
    }
}
