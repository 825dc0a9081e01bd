provider "azurerm" {
  subscription_id = var.subscription_id

  resource_providers_to_register = [
    "Microsoft.App", "Microsoft.EventGrid", "microsoft.insights", "Microsoft.KeyVault", "Microsoft.ManagedIdentity",
    "Microsoft.OperationalInsights", "Microsoft.Storage", "Microsoft.Web",
  ]
  resource_provider_registrations = "none"

  # The accounts have no keys, and Terraform needs no access to their data.
  storage_use_azuread = true

  features {
    storage {
      data_plane_available = false
    }
  }
}

module "azure" {
  source = "../modules/azure"

  deployment                      = var.deployment
  package_dir                     = var.package_dir
  alert_emails                    = var.alert_emails
  name                            = var.name
  existing_buckets                = var.existing_buckets
  max_instances                   = var.max_instances
  location                        = var.location
  existing_account_resource_group = var.existing_account_resource_group
  existing_system_topic           = var.existing_system_topic
  subnet_id                       = var.subnet_id
}
