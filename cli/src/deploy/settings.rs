//! Collects the Terraform variables of a deployment from flags and prompts, and saves them in `terraform.tfvars`.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use dialoguer::{Confirm, Input};
use serde_json::{Value, json};
use snowchute_core::{Cloud, Error, Result};

use super::deployment::Deployment;
use super::filesystem::{read_text, write_file};
use super::spec::Spec;
use super::tfvars::Tfvars;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings, which are saved in terraform.tfvars")]
pub struct Settings {
    /// Region of all resources
    #[arg(long, alias = "location")]
    region: Option<String>,
    /// Google Cloud project ID
    #[arg(long, value_name = "ID")]
    project: Option<String>,
    /// Azure subscription ID
    #[arg(long, value_name = "ID")]
    subscription: Option<String>,
    /// Email address that receives alerts. Repeatable, and optional if the config has alerts.webhook_url
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    alert_email: Vec<String>,
    /// Bucket or container that already exists. Repeatable. All others are created
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    existing_bucket: Vec<String>,
    /// Resource group of storage.azure_account, if that account already exists
    #[arg(long, value_name = "NAME")]
    existing_resource_group: Option<String>,
    /// Enable outbound identity federation for the AWS account, which authentication to Snowflake requires
    #[arg(long)]
    enable_outbound_federation: bool,
}

/// A Terraform variable that a flag or a prompt can set.
struct Variable {
    name: &'static str,
    flag: &'static str,
    /// The flag's value, if it was passed.
    value: Option<Value>,
    /// The only cloud that has this variable.
    cloud: Option<Cloud>,
    question: String,
    kind: Kind,
}

enum Kind {
    String { is_required: bool },
    List { is_required: bool },
    Boolean { is_relevant: bool },
}

impl Settings {
    /// Saves the flags' values. On a terminal, prompts for each required variable that has no value, and on the first run
    /// for the optional ones too. Elsewhere, a missing required variable is an error that names its flag.
    pub fn save_tfvars(&self, deployment: &Deployment, spec: &Spec) -> Result<()> {
        let path = deployment.get_root_directory().join("terraform.tfvars");
        let old_text = read_text(&path)?;
        let mut tfvars = Tfvars::from_text(old_text.as_deref().unwrap_or_default());
        let (variables, foreign): (Vec<_>, Vec<_>) = (self.list_variables(deployment.cloud, spec).into_iter())
            .partition(|variable| variable.cloud.is_none_or(|cloud| cloud == deployment.cloud));
        if let Some(Variable { flag, .. }) = foreign.iter().find(|variable| variable.value.is_some()) {
            return Err(Error::Config(format!("{flag} does not apply to --cloud {}", deployment.get_cloud_name())));
        }

        // After the first run, a variable that the file omits may come from any other source that Terraform reads.
        let is_undefined = |variable: &Variable| match old_text {
            None => std::env::var_os(format!("TF_VAR_{}", variable.name)).is_none(),
            Some(_) => variable.is_required() && tfvars.is_empty_value(variable.name),
        };
        let undefined: Vec<_> =
            variables.iter().filter(|variable| variable.value.is_none() && is_undefined(variable)).collect();
        let mut values: Vec<_> = variables.iter().map(|variable| (variable.name, variable.value.clone())).collect();
        // A run whose flags supply every required variable must not wait for input.
        if undefined.iter().any(|variable| variable.is_required()) {
            if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
                return Err(build_missing_flags_error(&undefined));
            }
            for variable in undefined {
                let answer = variable.prompt_for_value();
                values.push((
                    variable.name,
                    answer.map_err(|error| Error::from_source("cannot read the answer", error))?,
                ));
            }
        }

        for (name, value) in values {
            value.inspect(|value| tfvars.set_value(name, value));
        }
        let new_text = tfvars.to_text();
        if old_text.is_none_or(|old_text| old_text.trim_end() != new_text.trim_end()) {
            write_file(&path, new_text)?;
            print_line!("Saved the settings in {}.", path.display());
        }
        Ok(())
    }

    fn list_variables(&self, cloud: Cloud, spec: &Spec) -> [Variable; 7] {
        let to_list = |values: &Vec<String>| (!values.is_empty()).then(|| json!(values));
        let locations = spec.functions.values().flat_map(|function| function.read.iter().chain(&function.write));
        let buckets = BTreeSet::from_iter(locations.map(|location| location.bucket.as_str()));
        [
            Variable {
                name: "project",
                flag: "--project",
                value: self.project.clone().map(Value::from),
                cloud: Some(Cloud::Gcp),
                question: "Google Cloud project ID".to_owned(),
                kind: Kind::String { is_required: true },
            },
            Variable {
                name: "subscription_id",
                flag: "--subscription",
                value: self.subscription.clone().map(Value::from),
                cloud: Some(Cloud::Azure),
                question: "Azure subscription ID".to_owned(),
                kind: Kind::String { is_required: true },
            },
            Variable {
                name: if cloud == Cloud::Azure { "location" } else { "region" },
                flag: "--region",
                value: self.region.clone().map(Value::from),
                cloud: None,
                question: "Region".to_owned(),
                kind: Kind::String { is_required: true },
            },
            Variable {
                name: "alert_emails",
                flag: "--alert-email",
                value: to_list(&self.alert_email),
                cloud: None,
                question: "Email addresses that receive alerts".to_owned(),
                kind: Kind::List { is_required: !spec.has_alert_webhook },
            },
            Variable {
                name: "existing_buckets",
                flag: "--existing-bucket",
                value: to_list(&self.existing_bucket),
                cloud: None,
                question: format!("Buckets that already exist, out of {}", Vec::from_iter(buckets).join(", ")),
                kind: Kind::List { is_required: false },
            },
            Variable {
                name: "existing_account_resource_group",
                flag: "--existing-resource-group",
                value: self.existing_resource_group.clone().map(Value::from),
                cloud: Some(Cloud::Azure),
                question: "Resource group of the storage account, if that account already exists".to_owned(),
                kind: Kind::String { is_required: false },
            },
            Variable {
                name: "enable_outbound_federation",
                flag: "--enable-outbound-federation",
                value: self.enable_outbound_federation.then_some(Value::Bool(true)),
                cloud: Some(Cloud::Aws),
                question:
                    "Snowflake needs outbound identity federation in the AWS account. Enable it now? Answer no if \
                           it is already enabled"
                        .to_owned(),
                kind: Kind::Boolean { is_relevant: spec.has_snowflake() },
            },
        ]
    }
}

impl Variable {
    fn is_required(&self) -> bool {
        matches!(self.kind, Kind::String { is_required: true } | Kind::List { is_required: true })
    }

    /// Returns `None` if the variable keeps its default.
    fn prompt_for_value(&self) -> dialoguer::Result<Option<Value>> {
        let read_line = |format: &str| {
            let question = format!("{}{format}{}", self.question, if self.is_required() { "" } else { " (optional)" });
            let answer = Input::<String>::new().with_prompt(question).allow_empty(!self.is_required()).interact();
            answer.map(|answer| Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()))
        };
        let split_list = |text: String| text.split([',', ' ']).filter(|item| !item.is_empty()).collect();
        Ok(match self.kind {
            Kind::String { .. } => read_line("")?.map(Value::from),
            Kind::List { .. } => read_line(", separated by commas")?.map(split_list),
            Kind::Boolean { is_relevant: false } => None,
            Kind::Boolean { is_relevant: true } => Some(
                Confirm::new().with_prompt(&self.question).default(false).wait_for_newline(true).interact()?.into(),
            ),
        })
    }
}

fn build_missing_flags_error(undefined: &[&Variable]) -> Error {
    let required = undefined.iter().filter(|variable| variable.is_required());
    let lines: String = required.map(|variable| format!("\n  {}: {}", variable.flag, variable.question)).collect();
    Error::Config(format!("nothing was changed. There is no terminal to prompt on, so pass these flags:{lines}"))
}
