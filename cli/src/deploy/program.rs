//! Runs Terraform and the clouds' CLIs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;
use snowchute_core::{Cloud, Error, Result};

/// `az` and `gcloud` are batch files on Windows.
const SUFFIXES: &[&str] = if cfg!(windows) { &[".exe", ".cmd", ""] } else { &[""] };
const MAX_DISPLAYED_ARGUMENTS: usize = 7;
const INTERRUPTED_EXIT_STATUS: i32 = 130;

static IS_CHILD_RUNNING: AtomicBool = AtomicBool::new(false);

/// Makes Ctrl-C wait for a running child process, which receives the signal too. Terraform then saves its state and
/// releases its lock, which a closed output pipe would prevent.
pub fn defer_interrupts() {
    tokio::spawn(async {
        while tokio::signal::ctrl_c().await.is_ok() {
            if !IS_CHILD_RUNNING.load(Ordering::SeqCst) {
                std::process::exit(INTERRUPTED_EXIT_STATUS);
            }
        }
    });
}

/// The outcome of a program that was started.
pub struct Completion {
    /// An error if the exit status is not zero.
    pub result: Result<()>,
    pub stderr: String,
}

/// An installed executable.
pub struct Program {
    name: String,
    path: PathBuf,
    working_directory: PathBuf,
}

impl Program {
    /// Searches `PATH` for `name`, unless `name` is a path. The error explains how to install the program.
    pub fn find_installed(name: &str, install_hint: &str) -> Result<Self> {
        let directories = match name.contains(std::path::is_separator) {
            true => vec![PathBuf::new()],
            false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        };
        let candidates = directories
            .iter()
            .flat_map(|directory| SUFFIXES.iter().map(move |suffix| directory.join(format!("{name}{suffix}"))));
        let path = candidates.filter(|path| path.is_file()).find_map(|path| std::path::absolute(path).ok());
        let path = path.ok_or_else(|| Error::Retryable(format!("{name} is not installed: {install_hint}")))?;
        Ok(Self { name: name.to_owned(), path, working_directory: ".".into() })
    }

    pub fn with_working_directory(self, directory: &Path) -> Self {
        Self { working_directory: directory.to_owned(), ..self }
    }

    /// Shows the program's standard output as it runs, and its standard error when it exits.
    pub fn run_command(&self, arguments: &[&str]) -> Result<Completion> {
        let output = self.wait_for_output(arguments, Stdio::inherit())?;
        let _ = std::io::stderr().write_all(&output.stderr);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Ok(Completion { result: self.check_status(arguments, output.status), stderr })
    }

    /// Returns the program's standard output. If it fails, the error contains its standard error.
    pub fn capture_output(&self, arguments: &[&str]) -> Result<String> {
        let output = self.wait_for_output(arguments, Stdio::piped())?;
        let add_stderr =
            |error| Error::Retryable(format!("{error}:\n{}", String::from_utf8_lossy(&output.stderr).trim()));
        self.check_status(arguments, output.status).map_err(add_stderr)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Parses the program's standard output. Empty output is an empty JSON object.
    pub fn capture_json<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<T> {
        let output = self.capture_output(arguments)?;
        serde_json::from_str(if output.trim().is_empty() { "{}" } else { &output }).map_err(|error| {
            Error::from_source(format_args!("cannot parse the output of `{}`", self.format_command(arguments)), error)
        })
    }

    fn wait_for_output(&self, arguments: &[&str], stdout: Stdio) -> Result<Output> {
        let mut command = Command::new(&self.path);
        command.args(arguments).current_dir(&self.working_directory).stdout(stdout);
        IS_CHILD_RUNNING.store(true, Ordering::SeqCst);
        let output = command.output();
        IS_CHILD_RUNNING.store(false, Ordering::SeqCst);
        output
            .map_err(|error| Error::from_source(format_args!("cannot run `{}`", self.format_command(arguments)), error))
    }

    fn check_status(&self, arguments: &[&str], status: ExitStatus) -> Result<()> {
        match status.success() {
            true => Ok(()),
            false => Err(Error::Retryable(format!("`{}` failed ({status})", self.format_command(arguments)))),
        }
    }

    fn format_command(&self, arguments: &[&str]) -> String {
        let displayed = arguments[..arguments.len().min(MAX_DISPLAYED_ARGUMENTS)].join(" ");
        format!("{} {displayed}{}", self.name, if arguments.len() > MAX_DISPLAYED_ARGUMENTS { " ..." } else { "" })
    }
}

/// Finds Terraform, or the program that the environment variable `TERRAFORM` names.
pub fn find_terraform() -> Result<Program> {
    let name = std::env::var("TERRAFORM").ok().filter(|name| !name.is_empty());
    let hint = "https://developer.hashicorp.com/terraform; for OpenTofu set TERRAFORM=tofu";
    Program::find_installed(name.as_deref().unwrap_or("terraform"), hint)
}

pub fn find_cloud_cli(cloud: Cloud) -> Result<Program> {
    match cloud {
        Cloud::Gcp => Program::find_installed("gcloud", "https://cloud.google.com/sdk"),
        Cloud::Azure => Program::find_installed("az", "https://aka.ms/azure-cli"),
        Cloud::Aws => Program::find_installed("aws", "https://aws.amazon.com/cli"),
    }
}
