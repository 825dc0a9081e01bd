# The identity is user-assigned, so that its role assignments exist before the app first starts.
resource "azurerm_user_assigned_identity" "function" {
  for_each = local.functions

  name                = each.value.name
  resource_group_name = local.resource_group
  location            = var.location
}

# Storage Blob Data Contributor would also allow deleting the container, which a condition on blob paths cannot prevent.
resource "azurerm_role_definition" "blob_writer" {
  name        = "${local.name} blob writer ${local.unique_suffix}"
  description = "Reads, writes and deletes blobs. Cannot delete a container."
  scope       = local.account.id

  permissions {
    # Each delete is a Blob Batch request, which needs containers/write.
    actions      = formatlist("${local.container_actions}/%s", ["read", "write"])
    data_actions = formatlist("${local.container_actions}/blobs/%s", ["read", "write", "add/action", "delete", "move/action"])
  }
}

locals {
  container_actions = "Microsoft.Storage/storageAccounts/blobServices/containers"
}

# The subscription's Owner role has no access to blobs, which `snowchute doctor` and `status` need.
resource "azurerm_role_assignment" "first_deployer_blobs" {
  for_each = local.containers

  scope              = "${local.account.id}/blobServices/default/containers/${each.value}"
  role_definition_id = azurerm_role_definition.blob_writer.role_definition_resource_id
  principal_id       = data.azurerm_client_config.this.object_id

  lifecycle {
    ignore_changes = [principal_id]
  }
}

module "access" {
  source   = "./blob-access"
  for_each = module.deployment.access

  principal_id = azurerm_user_assigned_identity.function[each.value.function].principal_id
  account_id   = local.account.id
  container    = local.containers[each.value.bucket]
  prefixes     = each.value.prefixes
  writer_role  = each.value.write ? { id = azurerm_role_definition.blob_writer.role_definition_resource_id } : null
}

resource "azurerm_role_assignment" "host" {
  for_each = {
    for pair in setproduct(keys(local.functions), ["Storage Blob Data Owner", "Storage Queue Data Contributor"]) :
    join(":", pair) => { function = pair[0], role = pair[1] }
  }

  scope                = azurerm_storage_account.host[each.value.function].id
  role_definition_name = each.value.role
  principal_id         = azurerm_user_assigned_identity.function[each.value.function].principal_id
  principal_type       = "ServicePrincipal"
}
