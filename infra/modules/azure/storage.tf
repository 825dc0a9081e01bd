locals {
  new_account = var.existing_account_resource_group == null
  work        = module.deployment.work

  account = one([
    for account in concat(azurerm_storage_account.kept[*], data.azurerm_storage_account.existing[*]) : {
      id                  = account.id
      name                = account.name
      location            = account.location
      resource_group_name = account.resource_group_name
    }
  ])

  # These names reference the resource of each new container, so that every use depends on its creation.
  containers = { for name in module.deployment.buckets : name => try(azurerm_storage_container.kept[name].name, name) }
}

data "azurerm_storage_account" "existing" {
  count = local.new_account ? 0 : 1

  name                = module.deployment.azure_account
  resource_group_name = var.existing_account_resource_group
}

#trivy:ignore:AZU-0012 Partners, Snowflake and the functions have no static IP address; every request needs Entra ID.
#trivy:ignore:AZU-0057 Access logs need a destination that the user chooses.
#trivy:ignore:AZU-0058 Geo-replication doubles the price; use an existing account if you need it.
resource "azurerm_storage_account" "kept" {
  count = local.new_account ? 1 : 0

  name                              = module.deployment.azure_account
  resource_group_name               = local.resource_group
  location                          = var.location
  account_tier                      = "Standard"
  account_replication_type          = "LRS"
  min_tls_version                   = "TLS1_2"
  allow_nested_items_to_be_public   = false
  shared_access_key_enabled         = false
  infrastructure_encryption_enabled = true

  blob_properties {
    container_delete_retention_policy {
      days = 7
    }
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "azurerm_storage_container" "kept" {
  for_each = setsubtract(module.deployment.buckets, var.existing_buckets)

  name               = each.key
  storage_account_id = local.account.id

  lifecycle {
    prevent_destroy = true
  }
}

# An account has only one policy, so an existing account's policy is not changed. Azure deletes incomplete uploads
# automatically.
resource "azurerm_storage_management_policy" "kept" {
  count = local.new_account ? 1 : 0

  storage_account_id = local.account.id

  rule {
    name    = "transaction-staging"
    enabled = true

    filters {
      blob_types   = ["blockBlob"]
      prefix_match = ["${local.work.bucket}/${local.work.staging}"]
    }

    actions {
      base_blob {
        delete_after_days_since_modification_greater_than = local.work.staging_days
      }
    }
  }
}
