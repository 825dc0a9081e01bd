module "deployment" {
  source = "../deployment"

  cloud         = "azure"
  deployment    = var.deployment
  name          = var.name
  max_instances = var.max_instances
}

data "azurerm_client_config" "this" {}

resource "azurerm_resource_group" "kept" {
  name     = local.name
  location = var.location

  lifecycle {
    prevent_destroy = true
  }
}

locals {
  name           = module.deployment.name
  functions      = module.deployment.functions
  resource_group = azurerm_resource_group.kept.name

  # Accounts, vaults and apps need globally unique names.
  unique_suffix = substr(sha1("${data.azurerm_client_config.this.subscription_id}/${local.name}"), 0, 10)
}
