//! The execution mode, time limit and shutdown signal of an invocation.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Where the work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionMode {
    /// In a cloud function, which has `timeout` to finish and whose failed events are redelivered. It records crashes
    /// and timeouts, so that a source which keeps causing them is refused.
    Function { timeout: Duration },
    /// In the CLI, which has no timeout and retries the sources that exceeded a function's limits.
    Command,
}

/// Expires when a function's timeout elapses or the process starts to shut down. The default is a command's deadline,
/// which never expires.
#[derive(Clone, Debug)]
pub struct Deadline {
    mode: ExecutionMode,
    started_at: Instant,
    shutdown: CancellationToken,
}

impl Default for Deadline {
    fn default() -> Self {
        Self::from_mode(ExecutionMode::Command, CancellationToken::new())
    }
}

impl Deadline {
    /// A function's `timeout` starts now, and must leave the host enough time to respond.
    pub fn from_mode(mode: ExecutionMode, shutdown: CancellationToken) -> Self {
        Self { mode, started_at: Instant::now(), shutdown }
    }

    pub fn get_execution_mode(&self) -> ExecutionMode {
        self.mode
    }

    /// Returns the time until a function's timeout, or `None` in a command.
    pub fn get_remaining_time(&self) -> Option<Duration> {
        match self.mode {
            ExecutionMode::Function { timeout } => Some(timeout.saturating_sub(self.started_at.elapsed())),
            ExecutionMode::Command => None,
        }
    }

    pub fn has_expired(&self) -> bool {
        self.shutdown.is_cancelled() || self.get_remaining_time() == Some(Duration::ZERO)
    }

    /// Runs `task`. If the deadline expires first, drops it and returns [`Error::Cancelled`].
    pub async fn run_with_deadline<T>(&self, task: impl Future<Output = Result<T>>) -> Result<T> {
        if self.has_expired() {
            return Err(Error::Cancelled);
        }
        let task = self.shutdown.run_until_cancelled(task);
        let result = match self.get_remaining_time() {
            Some(remaining) => tokio::time::timeout(remaining, task).await.ok().flatten(),
            None => task.await,
        };
        result.unwrap_or(Err(Error::Cancelled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn cancels_task_after_function_timeout() {
        let mode = ExecutionMode::Function { timeout: Duration::from_millis(1) };
        let deadline = Deadline::from_mode(mode, CancellationToken::new());
        assert!(matches!(deadline.run_with_deadline::<()>(std::future::pending()).await, Err(Error::Cancelled)));
        assert!(deadline.has_expired());
    }

    #[tokio::test]
    async fn cancels_command_only_on_shutdown() {
        let deadline = Deadline::default();
        assert!(deadline.run_with_deadline(async { Ok(()) }).await.is_ok());
        let task = async {
            deadline.shutdown.cancel();
            std::future::pending().await
        };
        assert!(matches!(deadline.run_with_deadline::<()>(task).await, Err(Error::Cancelled)));
    }
}
