# Deploys snowchute from your own root module, on Google Cloud, with a static egress IP address. Before each apply:
#
#   snowchute package --cloud gcp
#
# and pass the directory that it prints as package_dir.

locals {
  deployment = jsondecode(file("${var.package_dir}/deployment.json"))
}

provider "google" {
  project = var.project
  region  = var.region

  # With a user's credentials, some APIs reject a request that names no quota project.
  user_project_override = true
  billing_project       = var.project
}

provider "snowflake" {
  experimental_features_enabled = ["USER_ENABLE_DEFAULT_WORKLOAD_IDENTITY"]
  preview_features_enabled      = ["snowflake_notification_integration_resource"]
}

module "functions" {
  source = "../../modules/gcp"

  deployment   = local.deployment
  package_dir  = var.package_dir
  project      = var.project
  region       = var.region
  alert_emails = ["data-team@example.com"]
  network      = { network = google_compute_network.this.name, subnetwork = google_compute_subnetwork.this.name }
}

module "snowflake" {
  source = "../../modules/snowflake"

  names             = local.deployment.snowflake
  workload_identity = module.functions.loader_identity
  reader_roles      = ["ANALYST"]
}

module "stage" {
  source = "../../modules/snowflake-gcp"

  cloud      = module.functions.for_snowflake
  names      = local.deployment.snowflake
  stage_home = module.snowflake.stage_home
}
