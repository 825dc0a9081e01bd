//! Reports all missing tools and logins together, before anything is written or changed.

use std::path::PathBuf;

use serde_json::Value;
use snowchute_core::{Cloud, Error, Result};

use super::program::{Program, find_cloud_cli, find_terraform};
use super::spec::Spec;

/// Older versions hang in the health check of an app that denies all inbound requests.
const MIN_AZ_VERSION: [u32; 2] = [2, 87];

/// With `will_publish`, also checks the tools that Terraform runs to publish the packages.
pub fn check_tools_and_logins(cloud: Cloud, spec: &Spec, will_publish: bool) -> Result<()> {
    let mut results = vec![find_terraform().map(drop)];
    match find_cloud_cli(cloud) {
        Ok(cli) => {
            results.push(check_cloud_login(cloud, &cli));
            results.extend((will_publish && cloud == Cloud::Azure).then(|| check_az_version(&cli)));
        }
        Err(error) => results.push(Err(error)),
    }
    if will_publish && cloud != Cloud::Aws {
        results.push(Program::find_installed("sh", "on Windows, run this command in Git Bash").map(drop));
    }
    if will_publish && cloud == Cloud::Gcp {
        results.push(Program::find_installed("crane", "https://github.com/google/go-containerregistry").map(drop));
    }
    results.extend(spec.has_snowflake().then(check_snowflake_login));

    let problems: String = results.into_iter().filter_map(Result::err).map(|error| format!("\n  {error}")).collect();
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Error::Retryable(format!("nothing was changed. Fix these problems first:{problems}"))),
    }
}

fn check_cloud_login(cloud: Cloud, cli: &Program) -> Result<()> {
    let (probe, login_command): (&[&str], _) = match cloud {
        Cloud::Gcp => (&["auth", "application-default", "print-access-token"], "gcloud auth application-default login"),
        Cloud::Azure => (&["account", "get-access-token", "--output", "none"], "az login"),
        Cloud::Aws => (&["sts", "get-caller-identity"], "aws configure"),
    };
    let build_error = |_| Error::Retryable(format!("the cloud's CLI is not logged in: run `{login_command}`"));
    cli.capture_output(probe).map(drop).map_err(build_error)
}

fn check_az_version(az: &Program) -> Result<()> {
    let versions: Value = az.capture_json(&["version", "--output", "json"])?;
    let numbers =
        versions["azure-cli"].as_str().unwrap_or_default().split('.').map_while(|part| part.parse::<u32>().ok());
    let [major, minor] = MIN_AZ_VERSION;
    match numbers.lt(MIN_AZ_VERSION) {
        true => Err(Error::Retryable(format!("az is older than {major}.{minor}: run `az upgrade`"))),
        false => Ok(()),
    }
}

/// Checks that login settings exist. `terraform plan` checks that they are valid.
fn check_snowflake_login() -> Result<()> {
    let read_variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let default_path = || std::env::home_dir().unwrap_or_default().join(".snowflake").join("config");
    let profile_path = read_variable("SNOWFLAKE_CONFIG_PATH").map_or_else(default_path, PathBuf::from);
    if read_variable("SNOWFLAKE_USER").is_some() || profile_path.exists() {
        return Ok(());
    }
    Err(Error::Retryable(format!(
        "Terraform has no Snowflake login: set SNOWFLAKE_USER and the related environment variables, or create {}",
        profile_path.display()
    )))
}
