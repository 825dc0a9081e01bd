//! Decides when a source exceeds a function's time or memory, and must be left to the CLI.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use crate::deadline::ExecutionMode;
use crate::receipts::{FUNCTION_LIMITS, ReceiptState, SourceReceipts};

/// Exceeds every platform's function timeout, so an older `attempted` receipt belongs to a process that crashed.
const MAX_INVOCATION_DURATION: TimeDelta = TimeDelta::minutes(20);
/// After this many crashes, the source is assumed to be their cause.
const CRASHES_BEFORE_REFUSAL: usize = 8;
/// More than one, because a slow warehouse or an overloaded instance can also cause a timeout.
const TIMEOUTS_BEFORE_REFUSAL: usize = 3;

/// Fails if `history` shows that the version has timed out or crashed a function too often. The error continues a
/// sentence that starts with the source's name.
pub fn check_function_limits(
    history: &SourceReceipts,
    version_hash: &str,
    timeout: Duration,
    now: DateTime<Utc>,
) -> Result<(), String> {
    let (mut timeout_count, mut crash_count) = (0, 0);
    for receipt in history.iter_version(version_hash) {
        match receipt.state {
            ReceiptState::TimedOut(_) => timeout_count += 1,
            ReceiptState::Attempted(_) if now - receipt.time > MAX_INVOCATION_DURATION => crash_count += 1,
            _ => {}
        }
    }
    if timeout_count >= TIMEOUTS_BEFORE_REFUSAL {
        Err(format!("did not finish within a function's {} s in {timeout_count} attempts", timeout.as_secs()))
    } else if crash_count >= CRASHES_BEFORE_REFUSAL {
        Err(format!("was being read when a function crashed, {crash_count} times, possibly from lack of memory"))
    } else {
        Ok(())
    }
}

/// Returns `false` only for a `FUNCTION_LIMITS` refusal in a command, so that the CLI retries sources that timed out or
/// crashed in a function. `state` is that of a receipt from [`SourceReceipts::find_final_receipt`].
pub fn is_receipt_final(state: &ReceiptState, mode: ExecutionMode) -> bool {
    match mode {
        ExecutionMode::Function { .. } => true,
        ExecutionMode::Command => !matches!(state, ReceiptState::Refused(cause) if cause == FUNCTION_LIMITS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receipts::ReceiptSummary;

    const TIMEOUT: Duration = Duration::from_secs(530);

    /// Checks version `v1` against `count` receipts of `version_hash` that are `age_minutes` old.
    fn check_receipts(version_hash: &str, state: &ReceiptState, count: usize, age_minutes: i64) -> Result<(), String> {
        let time = DateTime::UNIX_EPOCH;
        let receipt = ReceiptSummary { version_hash: version_hash.to_owned(), state: state.clone(), time };
        check_function_limits(
            &SourceReceipts(vec![receipt; count]),
            "v1",
            TIMEOUT,
            time + TimeDelta::minutes(age_minutes),
        )
    }

    #[test]
    fn refuses_version_after_its_third_timeout() {
        let state = ReceiptState::TimedOut(String::new());
        assert!(check_receipts("v1", &state, 2, 0).is_ok());
        assert!(check_receipts("v0", &state, 3, 0).is_ok());
        assert!(check_receipts("v1", &state, 3, 0).unwrap_err().contains("530 s in 3 attempts"));
    }

    #[test]
    fn counts_attempt_as_crash_only_after_max_invocation_duration() {
        let state = ReceiptState::Attempted(String::new());
        assert!(check_receipts("v1", &state, 8, 20).is_ok());
        assert!(check_receipts("v1", &state, 7, 21).is_ok());
        assert!(check_receipts("v1", &state, 8, 21).unwrap_err().contains("crashed, 8 times"));
    }

    #[test]
    fn retries_only_function_limit_refusal_in_command() {
        let [limits, data] = [FUNCTION_LIMITS, "fingerprint"].map(|cause| ReceiptState::Refused(cause.to_owned()));
        assert!(is_receipt_final(&limits, ExecutionMode::Function { timeout: TIMEOUT }));
        assert!(!is_receipt_final(&limits, ExecutionMode::Command));
        assert!(is_receipt_final(&data, ExecutionMode::Command));
    }
}
