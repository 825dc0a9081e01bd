//! A deployment, which is a config, a cloud and an environment, and the paths of its files.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use snowchute_core::{Cloud, Error, Result};

use crate::global_args::GlobalArgs;

#[derive(clap::Args)]
pub struct CloudArgs {
    /// Cloud provider [default: the cloud of storage.work]
    #[arg(long, value_parser = PossibleValuesParser::new(["gcp", "azure", "aws"]).try_map(parse_cloud))]
    cloud: Option<Cloud>,
}

fn parse_cloud(name: String) -> serde_json::Result<Cloud> {
    serde_json::from_value(name.into())
}

impl CloudArgs {
    /// Returns `None` if `--cloud` is absent and the work bucket is a local directory.
    pub fn find_cloud(&self, global_args: &GlobalArgs) -> Result<Option<Cloud>> {
        if global_args.connection.is_some() {
            let message = "--connection does not apply to a deployment, whose functions use their cloud identity";
            return Err(Error::Config(message.to_owned()));
        }
        match self.cloud {
            Some(cloud) => Ok(Some(cloud)),
            None => Ok(global_args.read_config()?.storage.work.get_cloud()),
        }
    }

    pub fn resolve_cloud(&self, global_args: &GlobalArgs) -> Result<Cloud> {
        let message = "storage.work is a local directory, which cannot be deployed: set it to a gs://, az:// or s3:// \
                       bucket, or pass the --env that does";
        self.find_cloud(global_args)?.ok_or_else(|| Error::Config(message.to_owned()))
    }
}

pub struct Deployment {
    pub cloud: Cloud,
    env: Option<String>,
    /// The directory `deployments`, next to the config.
    pub parent_directory: PathBuf,
}

impl Deployment {
    pub fn new(global_args: &GlobalArgs, cloud: Cloud) -> Result<Self> {
        let env = global_args.get_env().map(str::to_owned);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if let Some(env) = env.as_ref().filter(|env| !env.chars().all(is_allowed)) {
            return Err(Error::Config(format!("--env `{env}` may contain only letters, digits, `_` and `-`")));
        }
        Ok(Self { cloud, env, parent_directory: global_args.get_config_path().with_file_name("deployments") })
    }

    /// Returns the name of the cloud in flags, paths and Terraform modules.
    pub fn get_cloud_name(&self) -> &'static str {
        match self.cloud {
            Cloud::Gcp => "gcp",
            Cloud::Azure => "azure",
            Cloud::Aws => "aws",
        }
    }

    /// Returns the Terraform root module, which also contains the local state.
    pub fn get_root_directory(&self) -> PathBuf {
        let suffix = self.env.as_ref().map(|env| format!("-{env}")).unwrap_or_default();
        self.parent_directory.join(format!("{}{suffix}", self.get_cloud_name()))
    }

    pub fn get_package_directory(&self) -> PathBuf {
        self.get_root_directory().join(Self::PACKAGE_DIRECTORY_NAME)
    }

    /// Returns the path of the packaged spec, which exists only if the packages are complete.
    pub fn get_spec_path(&self) -> PathBuf {
        self.get_package_directory().join("deployment.json")
    }

    /// Formats a `snowchute` command line for this deployment's environment.
    pub fn format_command(&self, arguments: &str) -> String {
        format!("snowchute {arguments}{}", self.env.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default())
    }

    pub const PACKAGE_DIRECTORY_NAME: &str = "packages";
}
