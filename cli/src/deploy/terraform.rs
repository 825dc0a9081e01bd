//! Runs Terraform or OpenTofu in a deployment's root module, and checks each plan before it is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use snowchute_core::{Error, Result};

use super::deployment::Deployment;
use super::filesystem::remove_path;
use super::plan::{Plan, is_kept};
use super::program::{Completion, Program, find_terraform};

const PLAN_FILE: &str = "snowchute.tfplan";
const SNOWFLAKE_MODULES: [&str; 2] = ["module.snowflake.", "module.stage."];
/// Event Grid tests its role assignment when a subscription is created, and the provider does not retry. A new
/// assignment takes up to 10 minutes to propagate.
const RETRIED_RESOURCE_TYPE: &str = "azurerm_eventgrid_system_topic_event_subscription";
const MAX_RETRY_COUNT: u32 = 4;

/// The outputs of a root module. Each is empty on a cloud that lacks it, and before the first apply.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outputs {
    region: Option<String>,
    /// The existing S3 buckets that must send their events to EventBridge.
    pub eventbridge_buckets: Vec<String>,
    /// For each secret, the `SNOWCHUTE_SECRETS` values of the functions that read it.
    pub secret_stores: Option<BTreeMap<String, BTreeSet<String>>>,
}

impl Outputs {
    /// Returns this process's environment variables, with the deployment's AWS region instead of the profile's.
    pub fn build_environment(&self) -> BTreeMap<String, String> {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let region = self.region.clone().map(|region| ("AWS_REGION".to_owned(), region));
        variables.filter(|(_, value)| !value.is_empty()).chain(region).collect()
    }
}

#[derive(Deserialize)]
struct State {
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    resource_type: String,
    name: String,
}

impl Resource {
    fn format_address(&self) -> String {
        let module = self.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
        format!("{module}{}.{}", self.resource_type, self.name)
    }
}

pub struct Terraform {
    program: Program,
    plan_path: PathBuf,
    allowed_addresses: Vec<String>,
    /// The options of the saved plan, which a retry repeats.
    plan_options: Vec<String>,
}

impl Terraform {
    /// Runs `terraform init`. Plans may change only those kept resources that are in `allowed_addresses`.
    pub fn initialize_root(deployment: &Deployment, allowed_addresses: Vec<String>) -> Result<Self> {
        let directory = deployment.get_root_directory();
        let program = find_terraform()?.with_working_directory(&directory);
        // Terraform caches each module's resolved path, which `init` keeps after a symbolic link has been replaced.
        let data_directory = std::env::var_os("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
        remove_path(&directory.join(data_directory).join("modules/modules.json"))?;
        program.capture_output(&["init", "-input=false", "-no-color"])?;
        Ok(Self { program, plan_path: directory.join(PLAN_FILE), allowed_addresses, plan_options: Vec::new() })
    }

    /// Plans every change. Without `has_snowflake`, the kept Snowflake resources stay in the state, unchanged.
    pub fn plan_deploy(&mut self, cloud_name: &str, has_snowflake: bool) -> Result<Plan> {
        if !has_snowflake {
            let is_excluded = |resource: &Resource| {
                let address = resource.format_address();
                is_kept(&resource.name) && SNOWFLAKE_MODULES.iter().any(|module| address.starts_with(module))
            };
            let (excluded, included): (Vec<_>, Vec<_>) = self.list_resources()?.into_iter().partition(is_excluded);
            if !excluded.is_empty() {
                // Terraform has no option that excludes a resource.
                let addresses = included.iter().map(Resource::format_address);
                self.plan_options = format_target_options(addresses.chain([format!("module.{cloud_name}")]));
            }
        }
        self.create_plan()
    }

    /// Plans the deletion of every resource that is not kept. Returns `None` if there is none.
    pub fn plan_destroy(&mut self) -> Result<Option<Plan>> {
        let mut resources = self.list_resources()?;
        resources.retain(|resource| !is_kept(&resource.name));
        if resources.is_empty() {
            return Ok(None);
        }
        self.plan_options = format_target_options(resources.iter().map(Resource::format_address));
        self.plan_options.push("-destroy".to_owned());
        self.create_plan().map(Some)
    }

    /// Applies the saved plan, which is `approved`. Retry number N starts after N times `retry_delay`, and may change
    /// only the resources that `approved` changes.
    pub fn apply_plan(&self, approved: &Plan, retry_delay: Duration) -> Result<()> {
        let apply = || self.program.run_command(&["apply", "-input=false", PLAN_FILE]);
        for retry_number in 1..=MAX_RETRY_COUNT {
            let Completion { result, stderr } = apply()?;
            if result.is_ok() || !stderr.contains(RETRIED_RESOURCE_TYPE) {
                return result;
            }
            let delay = retry_delay * retry_number;
            print_line!("Retrying in {} s, for Event Grid's role assignment.", delay.as_secs());
            std::thread::sleep(delay);
            if !self.create_plan()?.is_subset_of(approved) {
                return Err(Error::Retryable("the new plan has changes that were not approved; deploy again".into()));
            }
        }
        apply()?.result
    }

    pub fn read_outputs(&self) -> Result<Outputs> {
        let outputs: BTreeMap<String, Value> = self.program.capture_json(&["output", "-json"])?;
        let values = outputs.into_iter().map(|(name, mut output)| (name, output["value"].take()));
        serde_json::from_value(Value::Object(values.collect()))
            .map_err(|error| Error::from_source("cannot parse Terraform's outputs", error))
    }

    fn create_plan(&self) -> Result<Plan> {
        let out_option = format!("-out={PLAN_FILE}");
        let mut arguments = vec!["plan", "-input=false", &out_option];
        arguments.extend(self.plan_options.iter().map(String::as_str));
        self.program.run_command(&arguments)?.result?;
        let plan: Plan = self.program.capture_json(&["show", "-json", PLAN_FILE])?;
        plan.check_kept_resources(&self.allowed_addresses)?;
        Ok(plan)
    }

    fn list_resources(&self) -> Result<Vec<Resource>> {
        let state: State = self.program.capture_json(&["state", "pull"])?;
        Ok(state.resources.into_iter().filter(|resource| resource.mode == "managed").collect())
    }
}

impl Drop for Terraform {
    /// Deletes the saved plan, so that a refused one cannot be applied later.
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.plan_path);
    }
}

fn format_target_options(addresses: impl Iterator<Item = String>) -> Vec<String> {
    addresses.map(|address| format!("-target={address}")).chain(["-compact-warnings".to_owned()]).collect()
}
