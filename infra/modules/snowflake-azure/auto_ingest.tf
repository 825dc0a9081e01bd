# Notifies Snowpipe of published files. A pipe is bound to its integration, so the integration and its queue are kept.

locals {
  auto_ingest = var.names.auto_ingest ? 1 : 0
  queue_scope = "${var.cloud.account.id}/queueServices/default/queues/${var.cloud.name}-pipes"
}

resource "azurerm_storage_queue" "kept" {
  count = local.auto_ingest

  name               = "${var.cloud.name}-pipes"
  storage_account_id = var.cloud.account.id
}

resource "azurerm_role_assignment" "send" {
  count = local.auto_ingest

  scope                = var.cloud.account.id
  role_definition_name = "Storage Queue Data Message Sender"
  principal_id         = var.cloud.system_topic.principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_eventgrid_system_topic_event_subscription" "ready" {
  count = local.auto_ingest

  name                 = "${var.cloud.name}-pipes"
  system_topic         = var.cloud.system_topic.name
  resource_group_name  = var.cloud.system_topic.resource_group_name
  included_event_types = ["Microsoft.Storage.BlobCreated"]

  subject_filter {
    subject_begins_with = "/blobServices/default/containers/${local.work.bucket}/blobs/${local.work.pipe_ready}"
    subject_ends_with   = ".parquet"
    case_sensitive      = true
  }

  delivery_identity {
    type = "SystemAssigned"
  }

  storage_queue_endpoint {
    storage_account_id = var.cloud.account.id
    queue_name         = azurerm_storage_queue.kept[0].name
  }

  # Event Grid checks its role assignment immediately; waiting for Snowflake's assignment gives it time to propagate.
  depends_on = [azurerm_role_assignment.send, azurerm_role_assignment.snowpipe]
}

# The integration is created with SQL because the provider's resource does not expose the consent URL.
resource "snowflake_execute" "kept_integration" {
  count = local.auto_ingest

  execute = join(" ", [
    "CREATE NOTIFICATION INTEGRATION \"${var.names.notification_integration}\"",
    "ENABLED = TRUE TYPE = QUEUE NOTIFICATION_PROVIDER = AZURE_STORAGE_QUEUE",
    "AZURE_STORAGE_QUEUE_PRIMARY_URI = 'https://${var.cloud.account.name}.queue.core.windows.net/${azurerm_storage_queue.kept[0].name}'",
    "AZURE_TENANT_ID = '${var.cloud.tenant_id}'",
  ])
  revert = "DROP NOTIFICATION INTEGRATION \"${var.names.notification_integration}\""
  query  = "DESCRIBE NOTIFICATION INTEGRATION \"${var.names.notification_integration}\""
}

module "snowpipe_principal" {
  source = "./service-principal"
  count  = local.auto_ingest

  client_id = one([
    for row in snowflake_execute.kept_integration[0].query_results :
    regex("client_id=([0-9a-fA-F-]+)", row.property_value)[0] if row.property == "AZURE_CONSENT_URL"
  ])
}

resource "azurerm_role_assignment" "snowpipe" {
  count = local.auto_ingest

  scope                = local.queue_scope
  role_definition_name = "Storage Queue Data Contributor"
  principal_id         = module.snowpipe_principal[0].object_id
  principal_type       = "ServicePrincipal"

  depends_on = [azurerm_storage_queue.kept]
}

resource "snowflake_grant_privileges_to_account_role" "integration" {
  count = local.auto_ingest

  account_role_name = var.stage_home.role
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "INTEGRATION"
    object_name = "\"${var.names.notification_integration}\""
  }

  # Creating a pipe fails until Snowflake has read access to the queue.
  depends_on = [azurerm_role_assignment.snowpipe]
}
