# Each function has its own storage account, because the host has full access to the account with its code and queue.
#trivy:ignore:AZU-0009 Each message is logged by the function that receives it.
#trivy:ignore:AZU-0012 The host has no static IP address; every request needs Entra ID.
#trivy:ignore:AZU-0057 It contains no source data.
#trivy:ignore:AZU-0058 A deploy and a sweep restore all of its contents.
#trivy:ignore:AZU-0060 Microsoft's own keys encrypt it.
resource "azurerm_storage_account" "host" {
  for_each = local.functions

  name                              = "sc${local.unique_suffix}${each.value.short_name}"
  resource_group_name               = local.resource_group
  location                          = var.location
  account_tier                      = "Standard"
  account_replication_type          = "LRS"
  min_tls_version                   = "TLS1_2"
  allow_nested_items_to_be_public   = false
  shared_access_key_enabled         = false
  infrastructure_encryption_enabled = true
}

resource "azurerm_storage_container" "package" {
  for_each = local.functions

  name               = "package"
  storage_account_id = azurerm_storage_account.host[each.key].id
}

resource "azurerm_service_plan" "function" {
  for_each = local.functions

  name                = each.value.name
  resource_group_name = local.resource_group
  location            = var.location
  os_type             = "Linux"
  sku_name            = "FC1"
}

# Triggers, concurrency, retries and the timeout are in the package's host.json and function.json.
resource "azurerm_function_app_flex_consumption" "function" {
  for_each = local.functions

  name                = "${local.name}-${each.value.short_name}-${local.unique_suffix}"
  resource_group_name = local.resource_group
  location            = var.location
  service_plan_id     = azurerm_service_plan.function[each.key].id
  runtime_name        = "custom"
  runtime_version     = "1.0"

  # 2,048 MB is the smallest size with a full core.
  instance_memory_in_mb     = 2048
  maximum_instance_count    = module.deployment.max_instances
  virtual_network_subnet_id = var.subnet_id

  storage_container_type            = "blobContainer"
  storage_container_endpoint        = "${azurerm_storage_account.host[each.key].primary_blob_endpoint}${azurerm_storage_container.package[each.key].name}"
  storage_authentication_type       = "UserAssignedIdentity"
  storage_user_assigned_identity_id = azurerm_user_assigned_identity.function[each.key].id

  https_only                                     = true
  webdeploy_publish_basic_authentication_enabled = false

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.function[each.key].id]
  }

  site_config {
    application_insights_connection_string = azurerm_application_insights.this.connection_string

    # The app denies all inbound requests. Its deployment endpoint remains open, with Entra ID authentication only.
    ip_restriction_default_action = "Deny"
    scm_use_main_ip_restriction   = false
  }

  app_settings = merge(
    module.deployment.environment,
    {
      AZURE_CLIENT_ID        = azurerm_user_assigned_identity.function[each.key].client_id
      SNOWCHUTE_TIMEOUT_SECS = "540"

      # The provider writes a connection string with no key to AzureWebJobsStorage, which hides the three settings below.
      # It matches this override case-insensitively, as the host does. It omits only the exact case when it reads the
      # settings, so that case would update and restart the app on every deploy.
      AZUREWEBJOBSSTORAGE = ""

      AzureWebJobsStorage__accountName = azurerm_storage_account.host[each.key].name
      AzureWebJobsStorage__credential  = "managedidentity"
      AzureWebJobsStorage__clientId    = azurerm_user_assigned_identity.function[each.key].client_id
    },
    { for key, store in local.secret_stores : "SNOWCHUTE_SECRETS" => store if key == each.key },
  )

  lifecycle {
    # Azure adds this tag.
    ignore_changes = [tags["hidden-link: /app-insights-resource-id"]]
  }

  depends_on = [azurerm_role_assignment.host, module.access]
}

# The provider's zip_deploy_file calls an endpoint that Flex Consumption does not have.
resource "terraform_data" "publish" {
  for_each = local.functions

  triggers_replace = [
    filesha256("${var.package_dir}/${each.key}.zip"),
    azurerm_function_app_flex_consumption.function[each.key].id,
  ]

  provisioner "local-exec" {
    interpreter = ["sh"]
    command     = "${path.module}/publish.sh"
    environment = {
      APP          = azurerm_function_app_flex_consumption.function[each.key].name
      GROUP        = local.resource_group
      PACKAGE      = abspath("${var.package_dir}/${each.key}.zip")
      SUBSCRIPTION = data.azurerm_client_config.this.subscription_id
    }
  }
}
