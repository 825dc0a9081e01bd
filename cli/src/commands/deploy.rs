//! `snowchute package`, `plan`, `deploy` and `destroy`. Each of the first three includes the steps of the previous one.

use std::io::IsTerminal;
use std::time::Duration;

use snowchute_core::{Error, Result};

use super::deployment::build_spec;
use crate::command_status::CommandStatus;
use crate::deploy::{
    BinaryArgs, CloudArgs, Deployment, Plan, Settings, Spec, Terraform, check_tools_and_logins, defer_interrupts,
    enable_eventbridge, run_smoke_test, write_packages, write_terraform_files,
};
use crate::global_args::GlobalArgs;

const AZURE_EMAIL_STEPS: [&str; 3] = [
    "Azure emails a passcode to each new address in alert_emails during the apply.",
    "Enter it within 30 minutes, or that address receives no alerts.",
    "For a new passcode, open the action group in the portal and choose Resend.",
];
const WEBHOOK_ONLY_NOTE: [&str; 2] = [
    "A function that does not run cannot post to the webhook, and neither can a dead-letter queue.",
    "Pass --alert-email to receive those alerts too.",
];

/// Write the function packages and the Terraform code to the directory `deployments`, next to the config
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute package --cloud gcp --env prod")]
pub struct PackageArgs {
    #[command(flatten)]
    cloud: CloudArgs,
    #[command(flatten)]
    binaries: BinaryArgs,
}

/// Print the changes that `deploy` would make, and the pipelines that resume the warehouse
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute plan --cloud aws --env prod")]
pub struct PlanArgs {
    #[command(flatten)]
    package: PackageArgs,
    /// Terraform addresses of protected resources that the plan may update or delete, separated by commas
    #[arg(long, value_name = "ADDRESSES", value_delimiter = ',')]
    allow_changes: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

/// Deploy the config to a cloud with Terraform, and smoke test each function
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snowchute deploy --cloud gcp --env prod
  snowchute deploy --cloud aws --region eu-west-1 --alert-email data@example.com --yes")]
pub struct DeployArgs {
    /// Apply the plan without a confirmation prompt
    #[arg(long, short)]
    yes: bool,
    /// Skip the smoke test, for an emulator that runs no functions
    #[arg(long)]
    no_smoke_test: bool,
    /// Time for every function to pass the smoke test. New grants and notifications take minutes to propagate
    #[arg(long, value_name = "SECONDS", default_value_t = 600, conflicts_with = "no_smoke_test")]
    smoke_test_timeout: u32,
    /// Delay before the first retry of an Azure event subscription whose role assignment has not propagated
    #[arg(long, value_name = "SECONDS", default_value_t = 60, hide_short_help = true)]
    retry_delay: u32,
    #[command(flatten)]
    plan: PlanArgs,
}

/// Delete the deployed functions, and keep the buckets, secrets and tables
#[derive(clap::Args)]
#[command(after_help = "Example:\n  snowchute destroy --cloud aws --env prod")]
pub struct DestroyArgs {
    /// Apply the plan without a confirmation prompt
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    plan: PlanArgs,
}

/// What is deployed: the config, and the resources that it requires.
struct Release {
    spec: Spec,
    /// The config as one file, with its `include` files inlined.
    config_text: String,
}

impl Release {
    fn from_config(global_args: &GlobalArgs, deployment: &Deployment) -> Result<Self> {
        let (config, config_path) = (global_args.read_config()?, global_args.get_config_path());
        let spec = Spec::from_json(build_spec(&config, global_args.get_env(), deployment.cloud)?)
            .map_err(Error::from_error)?;
        if spec.functions.is_empty() {
            let path = config_path.display();
            return Err(Error::Config(format!("{path} has no pipelines, so there is nothing to deploy")));
        }
        Ok(Self { spec, config_text: snowchute_config::read_self_contained(&config_path)? })
    }

    fn write_files(&self, deployment: &Deployment, binaries: &BinaryArgs) -> Result<()> {
        write_packages(deployment, &self.spec, &self.config_text, binaries)?;
        write_terraform_files(deployment, &self.spec)
    }
}

impl PackageArgs {
    fn select_deployment(&self, global_args: &GlobalArgs) -> Result<Deployment> {
        Deployment::new(global_args, self.cloud.resolve_cloud(global_args)?)
    }
}

pub fn run_package(global_args: &GlobalArgs, args: PackageArgs) -> Result<CommandStatus> {
    let deployment = args.select_deployment(global_args)?;
    Release::from_config(global_args, &deployment)?.write_files(&deployment, &args.binaries)?;
    print_line!("The packages are in {}", deployment.get_package_directory().display());
    Ok(CommandStatus::Success)
}

pub async fn run_plan(global_args: &GlobalArgs, args: PlanArgs) -> Result<CommandStatus> {
    let deployment = args.package.select_deployment(global_args)?;
    let release = Release::from_config(global_args, &deployment)?;
    check_tools_and_logins(deployment.cloud, &release.spec, false)?;
    create_plan(&deployment, &release, args).map(|_| CommandStatus::Success)
}

pub async fn run_deploy(global_args: &GlobalArgs, args: DeployArgs) -> Result<CommandStatus> {
    let deployment = args.plan.package.select_deployment(global_args)?;
    let release = Release::from_config(global_args, &deployment)?;
    check_tools_and_logins(deployment.cloud, &release.spec, true)?;
    let (terraform, plan) = create_plan(&deployment, &release, args.plan)?;
    confirm_apply(args.yes)?;
    terraform.apply_plan(&plan, Duration::from_secs(args.retry_delay.into()))?;
    let outputs = terraform.read_outputs()?;
    outputs.eventbridge_buckets.iter().try_for_each(|bucket| enable_eventbridge(bucket))?;

    let (heading, secret_names) = if args.no_smoke_test {
        let names = outputs.secret_stores.into_iter().flat_map(|stores| stores.into_keys());
        ("Set the value of each new secret:", names.collect())
    } else {
        let timeout = Duration::from_secs(args.smoke_test_timeout.into());
        let names = run_smoke_test(deployment.cloud, &release.spec, &release.config_text, &outputs, timeout).await?;
        ("These secrets have no value yet, so whatever uses them fails until you run:", names)
    };
    print_section(heading, secret_names.iter().map(|name| deployment.format_command(&format!("secret set {name}"))));
    Ok(CommandStatus::Success)
}

pub async fn run_destroy(global_args: &GlobalArgs, args: DestroyArgs) -> Result<CommandStatus> {
    let PlanArgs { package, allow_changes, settings } = args.plan;
    let deployment = package.select_deployment(global_args)?;
    // The last packages are reused, so that neither the binaries nor a valid config are needed.
    let (spec, config_text) = match Spec::read_file(&deployment.get_spec_path())? {
        Some(spec) => (spec, None),
        None => Release::from_config(global_args, &deployment).map(|new| (new.spec, Some(new.config_text)))?,
    };
    check_tools_and_logins(deployment.cloud, &spec, false)?;
    settings.save_tfvars(&deployment, &spec)?;
    if let Some(config_text) = config_text {
        write_packages(&deployment, &spec, &config_text, &package.binaries)?;
    }
    write_terraform_files(&deployment, &spec)?;

    defer_interrupts();
    let mut terraform = Terraform::initialize_root(&deployment, allow_changes)?;
    let Some(plan) = terraform.plan_destroy()? else {
        // A new clone lacks a local state, so an empty one does not prove that nothing is deployed.
        print_line!(
            "Nothing was deleted, because the Terraform state of {} has no function. If the deployment's state is a \
             local file in another directory, run this command there.",
            deployment.get_root_directory().display()
        );
        return Ok(CommandStatus::Success);
    };
    confirm_apply(args.yes)?;
    terraform.apply_plan(&plan, Duration::ZERO)?;
    print_line!("No function is deployed. Buckets, secrets and tables are kept.");
    Ok(CommandStatus::Success)
}

/// Writes the deployment's files, and saves and prints a plan.
fn create_plan(deployment: &Deployment, release: &Release, args: PlanArgs) -> Result<(Terraform, Plan)> {
    args.settings.save_tfvars(deployment, &release.spec)?;
    release.write_files(deployment, &args.package.binaries)?;

    defer_interrupts();
    let mut terraform = Terraform::initialize_root(deployment, args.allow_changes)?;
    let plan = terraform.plan_deploy(deployment.get_cloud_name(), release.spec.has_snowflake())?;
    print_section("What resumes the warehouse:", &release.spec.cost_notes);
    if !plan.has_alert_emails() {
        print_section("Alerts go only to the webhook:", WEBHOOK_ONLY_NOTE);
    } else if plan.changes_resource_type("azurerm_monitor_action_group") {
        print_section("Verify each alert address:", AZURE_EMAIL_STEPS);
    }
    Ok((terraform, plan))
}

fn confirm_apply(is_confirmed: bool) -> Result<()> {
    if is_confirmed {
        return Ok(());
    }
    if !std::io::stdin().is_terminal() {
        let message = "nothing was changed. Standard input is not a terminal, so pass --yes (YES=1 for make)";
        return Err(Error::Retryable(message.to_owned()));
    }
    eprint_line!("\nApply this plan? Type yes:");
    match std::io::stdin().lines().next() {
        Some(Ok(answer)) if answer.trim() == "yes" => Ok(()),
        _ => Err(Error::Retryable("nothing was changed".to_owned())),
    }
}

/// Prints nothing if `lines` is empty.
fn print_section(heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let body: String = lines.into_iter().map(|line| format!("\n  {}", line.as_ref())).collect();
    if !body.is_empty() {
        print_line!("\n{heading}{body}");
    }
}
