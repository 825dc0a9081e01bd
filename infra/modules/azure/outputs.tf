output "secret_stores" {
  description = "For each secret, the SNOWCHUTE_SECRETS of each function that reads it. `snowchute secret set` writes to them."
  value       = { for secret in module.deployment.secret_access : secret.name => local.secret_stores[secret.function]... }
}

output "secret_commands" {
  description = "For each secret, the command that sets it from the file value.txt."
  value = [
    for secret in module.deployment.secret_access :
    "az keyvault secret set --vault-name ${azurerm_key_vault.kept[secret.function].name} --name ${replace(secret.id, "_", "-")} --file value.txt --output none"
  ]
}

output "loader_identity" {
  description = "The identity of object-created, for the `snowflake` module."
  value = {
    cloud   = "azure"
    issuer  = "https://login.microsoftonline.com/${data.azurerm_client_config.this.tenant_id}/v2.0"
    subject = try(azurerm_user_assigned_identity.function["object-created"].principal_id, null)
  }
}

output "for_snowflake" {
  description = "The input of the `snowflake-azure` module."
  value = {
    name         = local.name
    work         = merge(local.work, { bucket = local.containers[local.work.bucket] })
    tenant_id    = data.azurerm_client_config.this.tenant_id
    account      = local.account
    system_topic = local.system_topic
  }
}
