//! The handler is a library, so that `snowchute dev` runs the same one.

fn main() -> std::process::ExitCode {
    snowchute_host::serve_function(scheduled_fetch::ScheduledFetch::new)
}
