//! The life cycle of a function process, from startup to SIGTERM.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use snowchute_config::Config;
use snowchute_core::{Clock, Error, Project, Result};
use tokio::runtime::Runtime;

use crate::alerts::{AlertQueue, AlertSender};
use crate::dispatch::Dispatcher;
use crate::environment::Environment;
use crate::logging::init_logging;
use crate::platform::Platform;
use crate::project::{open_project, resolve_config_path};
use crate::smoke_test::SmokeTestHandler;
use crate::surplus_timers::SurplusTimerFilter;
use crate::trigger::Handler;

/// Cloud Run kills a process ten seconds after SIGTERM.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);

/// Runs a function until it is shut down. `build_handler` is called once, inside the Tokio runtime.
///
/// The exit code is 0 after SIGTERM, 2 for an invalid config or environment variable, and 1 for any other failure.
pub fn serve_function<H: Handler>(build_handler: impl FnOnce(Arc<Project>) -> Result<H>) -> ExitCode {
    let environment = Environment::from_process();
    let platform = Platform::from_environment(&environment);
    let alert_queue = AlertQueue::default();
    init_logging(platform, Clock::default(), alert_queue.clone());
    let result =
        Runtime::new().map_err(|error| Error::from_source("cannot start the runtime", error)).and_then(|runtime| {
            let result = runtime.block_on(run_until_shutdown(platform, &environment, alert_queue, build_handler));
            // A cancelled conversion may still be running, and it has no state to save.
            runtime.shutdown_background();
            result
        });
    let Err(error) = result else { return ExitCode::SUCCESS };
    tracing::error!(event = "function_failed", "{error}");
    ExitCode::from(if matches!(error, Error::Config(_)) { 2 } else { 1 })
}

async fn run_until_shutdown<H: Handler>(
    platform: Platform,
    environment: &Environment,
    alert_queue: AlertQueue,
    build_handler: impl FnOnce(Arc<Project>) -> Result<H>,
) -> Result<()> {
    let shutdown_signal =
        listen_for_shutdown().map_err(|error| Error::from_source("cannot listen for signals", error))?;
    let config = Config::read_file(&resolve_config_path(None), environment.get_variable("SNOWCHUTE_ENV"))?;
    let project = open_project(config)?;
    let (clock, alert_sender) = (project.clock.clone(), AlertSender::new(project.clone(), alert_queue));
    let inner = build_handler(project.clone())?;
    let handler = SmokeTestHandler { inner, project: project.clone(), environment: environment.clone() };
    let handler = SurplusTimerFilter { handler, project };
    let dispatcher = Dispatcher::new(handler, clock).with_alert_sender(alert_sender);
    let shutdown_timeout = async {
        shutdown_signal.await;
        tracing::info!(event = "function_stopping", "stopping; unfinished invocations request redelivery");
        dispatcher.shutdown.cancel();
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        Error::Retryable(format!("invocations were still running {SHUTDOWN_TIMEOUT:?} after the shutdown signal"))
    };
    tokio::select! {
        result = platform.serve_invocations(environment, &dispatcher) => result,
        error = shutdown_timeout => Err(error),
    }
}

/// Registers the signal handlers immediately, not at the first poll, so that an early signal does not kill the process.
#[cfg(unix)]
fn listen_for_shutdown() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn listen_for_shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
