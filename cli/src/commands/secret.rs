//! `snowchute secret set` stores a secret where the environment's functions read it.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Read};

use snowchute_config::Identifier;
use snowchute_core::{Error, Result, Secret};

use crate::command_status::CommandStatus;
use crate::deploy::{CloudArgs, Deployment, Outputs, Terraform};
use crate::global_args::GlobalArgs;

const STORE_VARIABLE: &str = "SNOWCHUTE_SECRETS";
/// The limit of Secret Manager and Secrets Manager.
const MAX_VALUE_BYTES: usize = 64 * 1024;

/// Manage the secrets that the config refers to
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute secret set API_KEY --env prod")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a secret, read from standard input, where the environment's functions read it
    ///
    /// The store is the one in SNOWCHUTE_SECRETS if that is set. Otherwise it is the deployment's store if storage.work
    /// is a bucket, and .snowchute/secrets if it is a directory.
    #[command(after_help = "Examples:
  snowchute secret set API_KEY --env prod
  snowchute secret set SSH_KEY --env prod < id_ed25519")]
    Set {
        /// Name of the secret, as in `{ secret = "NAME" }`
        name: String,
        #[command(flatten)]
        cloud: CloudArgs,
    },
}

pub async fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let Action::Set { name, cloud } = args.action;
    if name.parse::<Identifier>().is_err() {
        // The name is not printed, because it may be a value that was passed by mistake.
        let message = "NAME may contain only letters, digits and `_`. The value is read from standard input";
        return Err(Error::Config(message.to_owned()));
    }
    let root = global_args.read_config()?.root;
    let local_environment = Outputs::default().build_environment();
    let environments = match cloud.find_cloud(global_args)? {
        Some(cloud) if !local_environment.contains_key(STORE_VARIABLE) => {
            list_deployed_environments(&Deployment::new(global_args, cloud)?, &name)?
        }
        _ => vec![local_environment],
    };
    let value = read_value(&name)?;
    for environment in environments {
        print_line!("Stored {}.", snowchute_host::write_secret(environment, &root, &name, &value).await?);
    }
    Ok(CommandStatus::Success)
}

/// Returns the environment variables that select each store from which a deployed function reads the secret `name`.
fn list_deployed_environments(deployment: &Deployment, name: &str) -> Result<Vec<BTreeMap<String, String>>> {
    let deploy_command = deployment.format_command("deploy");
    let outputs = match deployment.get_root_directory().join("main.tf").exists() {
        true => Terraform::initialize_root(deployment, Vec::new())?.read_outputs()?,
        false => Outputs::default(),
    };
    let stores = outputs.secret_stores.as_ref().ok_or_else(|| {
        let directory = deployment.get_root_directory();
        Error::Config(format!(
            "{} has no deployed secret store: run `{deploy_command}` first, or name a store in {STORE_VARIABLE}",
            directory.display()
        ))
    })?;
    let urls = stores.get(name).ok_or_else(|| {
        let names: Vec<_> = stores.keys().collect();
        Error::Config(format!(
            "no deployed function reads the secret {name}; they read {names:?}. Add it to the config, and run \
             `{deploy_command}` first"
        ))
    })?;
    let build_environment = |url: &String| {
        let mut environment = outputs.build_environment();
        environment.insert(STORE_VARIABLE.to_owned(), url.clone());
        environment
    };
    Ok(urls.iter().map(build_environment).collect())
}

/// Prompts without echo on a terminal, and otherwise reads all of standard input.
fn read_value(name: &str) -> Result<Secret> {
    let build_error = |reason: &str| Error::Config(format!("nothing was stored, because standard input {reason}"));
    let mut bytes = Vec::new();
    let result = match std::io::stdin().is_terminal() {
        true => {
            let prompt = dialoguer::Password::new().with_prompt(format!("Value of {name}, on one line"));
            prompt.interact().map(|line| bytes.extend(line.bytes())).map_err(std::io::Error::from)
        }
        false => std::io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut bytes).map(drop),
    };
    result.map_err(|error| Error::from_source("cannot read standard input", error))?;
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(build_error(&format!("exceeds {MAX_VALUE_BYTES} bytes")));
    }
    let text = String::from_utf8(bytes).map_err(|_| build_error("is not UTF-8 text"))?;
    // An editor or a shell may add a byte order mark and a line break, which are not part of the value.
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err(build_error("is empty")),
        value => Ok(Secret::new(value)),
    }
}
