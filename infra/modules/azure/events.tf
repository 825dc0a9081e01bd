# Events are routed through a queue, because Event Grid's timeout for a function is only 30 seconds.

locals {
  watchers = module.deployment.watchers

  system_topic = one([
    for topic in concat(azurerm_eventgrid_system_topic.kept[*], data.azurerm_eventgrid_system_topic.existing[*]) : {
      id                  = topic.id
      name                = topic.name
      resource_group_name = topic.resource_group_name
      principal_id        = topic.identity[0].principal_id
    }
  ])
}

# An account can have only one system topic. It is kept because it may have other subscribers.
resource "azurerm_eventgrid_system_topic" "kept" {
  count = var.existing_system_topic == null ? 1 : 0

  name                = local.account.name
  resource_group_name = local.account.resource_group_name
  location            = local.account.location
  source_resource_id  = local.account.id
  topic_type          = "Microsoft.Storage.StorageAccounts"

  identity {
    type = "SystemAssigned"
  }
}

data "azurerm_eventgrid_system_topic" "existing" {
  count = var.existing_system_topic == null ? 0 : 1

  name                = var.existing_system_topic
  resource_group_name = var.existing_account_resource_group

  lifecycle {
    postcondition {
      condition     = length(self.identity) > 0
      error_message = "Enable the system-assigned identity of the system topic ${var.existing_system_topic}: it delivers the events."
    }
  }
}

resource "azurerm_storage_queue" "events" {
  for_each = local.watchers

  name               = "events"
  storage_account_id = azurerm_storage_account.host[each.key].id
}

resource "azurerm_storage_container" "undelivered" {
  for_each = local.watchers

  name               = "undelivered"
  storage_account_id = azurerm_storage_account.host[each.key].id
}

resource "azurerm_role_assignment" "deliver" {
  for_each = {
    for pair in setproduct(keys(local.watchers), ["Storage Queue Data Message Sender", "Storage Blob Data Contributor"]) :
    join(":", pair) => { function = pair[0], role = pair[1] }
  }

  scope                = azurerm_storage_account.host[each.value.function].id
  role_definition_name = each.value.role
  principal_id         = local.system_topic.principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_eventgrid_system_topic_event_subscription" "watch" {
  for_each = module.deployment.watches

  name                 = "${local.functions[each.value.function].name}-${substr(sha1(each.key), 0, 8)}"
  system_topic         = local.system_topic.name
  resource_group_name  = local.system_topic.resource_group_name
  included_event_types = ["Microsoft.Storage.BlobCreated", "Microsoft.Storage.BlobRenamed"]

  subject_filter {
    subject_begins_with = "/blobServices/default/containers/${each.value.bucket}/blobs/${each.value.prefix}"
    case_sensitive      = true
  }

  # Data Lake Storage and SFTP also emit an event when a file is created and still empty.
  advanced_filter {
    string_not_in {
      key    = "data.api"
      values = ["CreateFile", "SftpCreate"]
    }
  }

  delivery_identity {
    type = "SystemAssigned"
  }

  storage_queue_endpoint {
    storage_account_id = azurerm_storage_account.host[each.value.function].id
    queue_name         = azurerm_storage_queue.events[each.value.function].name
  }

  dead_letter_identity {
    type = "SystemAssigned"
  }

  storage_blob_dead_letter_destination {
    storage_account_id          = azurerm_storage_account.host[each.value.function].id
    storage_blob_container_name = azurerm_storage_container.undelivered[each.value.function].name
  }

  # Event Grid checks its role assignments immediately; publishing the apps first gives them time to propagate.
  depends_on = [azurerm_role_assignment.deliver, terraform_data.publish]
}
