# Each function that uses secrets has its own vault: a secret cannot be created empty, so the vault is the smallest
# scope for a role assignment. Values are set outside Terraform, so that the state contains none.

locals {
  secret_users  = { for key, function in local.functions : key => function if length(function.secrets) > 0 }
  secret_stores = { for key, vault in azurerm_key_vault.kept : key => "azure://${vault.name}/${module.deployment.secret_prefix}" }
}

#trivy:ignore:AZU-0013 The functions have no static IP address; every request needs Entra ID.
resource "azurerm_key_vault" "kept" {
  for_each = local.secret_users

  name                       = "sc-${local.unique_suffix}-${each.value.short_name}"
  resource_group_name        = local.resource_group
  location                   = var.location
  tenant_id                  = data.azurerm_client_config.this.tenant_id
  sku_name                   = "standard"
  rbac_authorization_enabled = true
  purge_protection_enabled   = true
  soft_delete_retention_days = 7
}

resource "azurerm_role_assignment" "secrets" {
  for_each = local.secret_users

  scope                = azurerm_key_vault.kept[each.key].id
  role_definition_name = anytrue(values(each.value.secrets)[*].written_back) ? "Key Vault Secrets Officer" : "Key Vault Secrets User"
  principal_id         = azurerm_user_assigned_identity.function[each.key].principal_id
  principal_type       = "ServicePrincipal"
}

# The Owner role on a vault does not allow setting its secrets.
resource "azurerm_role_assignment" "first_deployer" {
  for_each = local.secret_users

  scope                = azurerm_key_vault.kept[each.key].id
  role_definition_name = "Key Vault Secrets Officer"
  principal_id         = data.azurerm_client_config.this.object_id

  lifecycle {
    ignore_changes = [principal_id]
  }
}
