# Allows Snowflake to read the staged files in Blob Storage, and to accept the function's identity.

locals {
  work = var.cloud.work
  url  = "azure://${var.cloud.account.name}.blob.core.windows.net/${local.work.bucket}/${local.work.prefix}"
}

resource "snowflake_storage_integration_azure" "kept" {
  name                      = upper(replace("${var.cloud.name}_azure", "-", "_"))
  enabled                   = true
  azure_tenant_id           = var.cloud.tenant_id
  storage_allowed_locations = [local.url]
}

module "storage_principal" {
  source = "./service-principal"

  client_id = regex("client_id=([0-9a-fA-F-]+)", snowflake_storage_integration_azure.kept.describe_output[0].consent_url)[0]
}

# This application is the audience of the token that a managed identity requests for Snowflake.
module "sign_in_principal" {
  source = "./service-principal"

  client_id = "fd3f753b-eed3-462c-b6a7-a4b5bb650aad"
}

module "read" {
  source = "../azure/blob-access"

  principal_id = module.storage_principal.object_id
  account_id   = var.cloud.account.id
  container    = local.work.bucket
  prefixes     = local.work.snowflake_reads
}

# Snowflake signs its reads with a user delegation key, which needs an account-wide role. The role grants no data
# access.
resource "azurerm_role_assignment" "delegate" {
  scope                = var.cloud.account.id
  role_definition_name = "Storage Blob Delegator"
  principal_id         = module.storage_principal.object_id
  principal_type       = "ServicePrincipal"
}

# The stage and its integration are kept, because dropping a stage stops its pipes permanently.
resource "snowflake_stage_external_azure" "kept" {
  name                = var.names.stage
  database            = var.stage_home.database
  schema              = var.stage_home.schema
  url                 = local.url
  storage_integration = snowflake_storage_integration_azure.kept.name
}

resource "snowflake_grant_privileges_to_account_role" "kept_stage" {
  account_role_name = var.stage_home.role
  privileges        = ["USAGE"]

  on_schema_object {
    object_type = "STAGE"
    object_name = snowflake_stage_external_azure.kept.fully_qualified_name
  }
}
