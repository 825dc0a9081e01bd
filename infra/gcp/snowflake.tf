# `snowchute deploy` omits this file when no pipeline has a table.

locals {
  # An account locator has no organization part; the provider then reads the account from its own settings.
  account = try(regex("^(?P<organization>[A-Za-z0-9]+)-(?P<name>[A-Za-z0-9_]+)$", var.deployment.snowflake.account), null)
}

provider "snowflake" {
  organization_name = try(local.account.organization, null)
  account_name      = try(local.account.name, null)

  experimental_features_enabled = ["USER_ENABLE_DEFAULT_WORKLOAD_IDENTITY"]
  preview_features_enabled      = ["snowflake_notification_integration_resource"]
}

module "snowflake" {
  source = "../modules/snowflake"

  names                = var.deployment.snowflake
  workload_identity    = module.gcp.loader_identity
  set_read_consistency = var.set_read_consistency
  existing_warehouse   = var.existing_warehouse
  monthly_credits      = var.monthly_credits
  reader_roles         = var.reader_roles
  network_policy       = var.network_policy
}

module "stage" {
  source = "../modules/snowflake-gcp"

  cloud      = module.gcp.for_snowflake
  names      = var.deployment.snowflake
  stage_home = module.snowflake.stage_home
}
