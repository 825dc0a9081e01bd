# tests/infra/test_terraform.py runs this on the packages of the sample full.toml.

variable "deployment" {
  type = any
}

variables {
  alert_emails    = ["team@example.com"]
  subscription_id = "00000000-0000-0000-0000-000000000000"
  location        = "westeurope"
}

mock_provider "azurerm" {
  mock_resource "azurerm_storage_account" {
    defaults = {
      id                    = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/name"
      primary_blob_endpoint = "https://name.blob.core.windows.net/"
    }
  }

  mock_resource "azurerm_user_assigned_identity" {
    defaults = {
      id           = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.ManagedIdentity/userAssignedIdentities/name"
      principal_id = "00000000-0000-0000-0000-000000000001"
      client_id    = "00000000-0000-0000-0000-000000000002"
    }
  }

  mock_resource "azurerm_service_plan" {
    defaults = {
      id = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Web/serverFarms/name"
    }
  }

  mock_resource "azurerm_key_vault" {
    defaults = {
      id = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.KeyVault/vaults/name"
    }
  }

  mock_resource "azurerm_log_analytics_workspace" {
    defaults = {
      id = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.OperationalInsights/workspaces/name"
    }
  }

  mock_resource "azurerm_application_insights" {
    defaults = {
      id = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Insights/components/name"
    }
  }

  mock_resource "azurerm_monitor_action_group" {
    defaults = {
      id = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Insights/actionGroups/name"
    }
  }

  mock_resource "azurerm_eventgrid_system_topic" {
    defaults = {
      id       = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.EventGrid/systemTopics/name"
      identity = { principal_id = "00000000-0000-0000-0000-000000000003" }
    }
  }

  mock_data "azurerm_client_config" {
    defaults = {
      tenant_id       = "00000000-0000-0000-0000-000000000004"
      subscription_id = "00000000-0000-0000-0000-000000000000"
      object_id       = "00000000-0000-0000-0000-000000000005"
    }
  }

  mock_data "azurerm_storage_account" {
    defaults = {
      id       = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/name"
      location = "northeurope"
    }
  }

  mock_data "azurerm_eventgrid_system_topic" {
    defaults = {
      id       = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.EventGrid/systemTopics/name"
      identity = [{ principal_id = "00000000-0000-0000-0000-000000000003" }]
    }
  }
}

mock_provider "azuread" {
  mock_data "azuread_service_principal" {
    defaults = {
      object_id = "00000000-0000-0000-0000-000000000006"
    }
  }
}

mock_provider "snowflake" {
  mock_resource "snowflake_storage_integration_azure" {
    defaults = {
      describe_output = [{ consent_url = "https://login.example.com/?client_id=00000000-0000-0000-0000-000000000007&response_type=code" }]
    }
  }

  mock_resource "snowflake_execute" {
    defaults = {
      query_results = [
        { property = "ENABLED", property_value = "true" },
        { property = "AZURE_CONSENT_URL", property_value = "https://login.example.com/?client_id=00000000-0000-0000-0000-000000000008" },
      ]
    }
  }
}

run "an_existing_account_and_unused_functions_are_not_managed" {
  command = plan

  module {
    source = "../modules/azure"
  }

  variables {
    deployment                      = merge(var.deployment, { functions = { zip-extract = var.deployment.functions.zip-extract } })
    existing_buckets                = ["acme-landing"]
    existing_account_resource_group = "theirs"
    existing_system_topic           = "theirs"
    subnet_id                       = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n/subnets/s"
  }

  assert {
    condition     = length(azurerm_storage_account.kept) + length(azurerm_storage_management_policy.kept) + length(azurerm_eventgrid_system_topic.kept) == 0
    error_message = "An existing account's settings would be overwritten."
  }

  assert {
    condition     = keys(azurerm_storage_container.kept) == ["acme-unzipped", "acme-work"]
    error_message = "An existing container was created."
  }

  assert {
    condition     = keys(azurerm_function_app_flex_consumption.function) == ["zip-extract"]
    error_message = "An unused function was deployed."
  }

  assert {
    condition     = azurerm_function_app_flex_consumption.function["zip-extract"].virtual_network_subnet_id == var.subnet_id
    error_message = "The function must be attached to the network."
  }
}

run "functions" {
  module {
    source = "../modules/azure"
  }

  assert {
    condition = alltrue([
      for key in ["object-created", "scheduled-fetch", "zip-extract"] :
      azurerm_function_app_flex_consumption.function[key].site_config[0].ip_restriction_default_action == "Deny"
      && azurerm_function_app_flex_consumption.function[key].maximum_instance_count == 8
      && azurerm_function_app_flex_consumption.function[key].app_settings.AZUREWEBJOBSSTORAGE == ""
      && !contains(keys(azurerm_function_app_flex_consumption.function[key].app_settings), "AzureWebJobsStorage")
      && azurerm_function_app_flex_consumption.function[key].app_settings.AzureWebJobsStorage__accountName == azurerm_storage_account.host[key].name
      && !contains(keys(azurerm_function_app_flex_consumption.function[key].app_settings), "FUNCTIONS_WORKER_RUNTIME")
    ])
    error_message = "Each app must deny inbound requests, limit its instances, and override the provider's unsafe defaults."
  }

  assert {
    condition = { for name, value in azurerm_function_app_flex_consumption.function["zip-extract"].app_settings : name => value if !startswith(lower(name), "azurewebjobs") } == {
      AZURE_CLIENT_ID        = "00000000-0000-0000-0000-000000000002"
      SNOWCHUTE_ENV          = "azure"
      SNOWCHUTE_SECRETS      = "azure://${azurerm_key_vault.kept["zip-extract"].name}/snowchute-azure-"
      SNOWCHUTE_TIMEOUT_SECS = "540"
    }
    error_message = "The environment variables differ from those that the binaries read."
  }

  assert {
    condition = toset([for watch in azurerm_eventgrid_system_topic_event_subscription.watch : watch.subject_filter[0].subject_begins_with]) == toset([
      "/blobServices/default/containers/acme-landing/blobs/in/",
      "/blobServices/default/containers/acme-work/blobs/manifests/",
      "/blobServices/default/containers/acme-work/blobs/smoke-tests/object-created/requests/",
      "/blobServices/default/containers/acme-work/blobs/smoke-tests/scheduled-fetch/requests/",
      "/blobServices/default/containers/acme-work/blobs/smoke-tests/zip-extract/requests/",
    ])
    error_message = "The watched prefixes differ from those of the deployment."
  }

  assert {
    condition = alltrue([
      for watch in azurerm_eventgrid_system_topic_event_subscription.watch :
      watch.storage_queue_endpoint[0].queue_name == "events"
      && contains(watch.advanced_filter[0].string_not_in[0].values, "SftpCreate")
      && length(watch.storage_blob_dead_letter_destination) == 1
    ])
    error_message = "Events for complete files must go to the queue in function.json, with a dead-letter destination."
  }

  assert {
    condition     = one(one(azurerm_storage_management_policy.kept[0].rule).filters[0].prefix_match) == "acme-work/staging/"
    error_message = "Only transaction staging may expire."
  }

  assert {
    condition = { for key, grant in azurerm_role_assignment.secrets : key => grant.role_definition_name } == {
      scheduled-fetch = "Key Vault Secrets Officer"
      zip-extract     = "Key Vault Secrets User"
    }
    error_message = "Only a function that rotates a secret may have write access."
  }

  assert {
    condition     = strcontains(output.secret_commands[1], "--name snowchute-azure-zip-password ")
    error_message = "A secret's id must have hyphens instead of underscores."
  }

  assert {
    condition = alltrue([
      for event in ["load_refused", "schema_drift", "fetch_failed", "overdue", "sweep_failed", "dead_letter"] :
      strcontains(regex("where event in .*", azurerm_monitor_scheduled_query_rules_alert_v2.events.criteria[0].query), "\"${event}\"")
    ])
    error_message = "Each log event in alert_events must have an alert."
  }

  assert {
    condition = alltrue([
      for rule in azurerm_monitor_scheduled_query_rules_alert_v2.heartbeat :
      rule.criteria[0].operator == "LessThan" && rule.criteria[0].threshold == 1 && strcontains(rule.criteria[0].query, "ago(3h)") && rule.window_duration == "PT6H"
    ])
    error_message = "The heartbeat alert must fire when its query returns no row."
  }

  assert {
    condition = alltrue([
      for rule in concat(values(azurerm_monitor_scheduled_query_rules_alert_v2.heartbeat), [azurerm_monitor_scheduled_query_rules_alert_v2.events, azurerm_monitor_scheduled_query_rules_alert_v2.timer_failures]) :
      rule.skip_query_validation && length(rule.action[0].action_groups) == 1
    ])
    error_message = "Each log alert must notify the action group, and be accepted by a workspace with no tables."
  }

  assert {
    condition     = [for action in azurerm_role_definition.blob_writer.permissions[0].actions : basename(action)] == ["read", "write"]
    error_message = "The writer role must not allow containers/delete."
  }

  assert {
    condition = alltrue([
      for container in ["acme-landing", "acme-unzipped", "acme-work"] :
      azurerm_role_assignment.first_deployer_blobs[container].principal_id == "00000000-0000-0000-0000-000000000005"
    ])
    error_message = "The deployer needs a data role on each container."
  }

  assert {
    condition     = output.loader_identity.subject == "00000000-0000-0000-0000-000000000001" && endswith(output.loader_identity.issuer, "/00000000-0000-0000-0000-000000000004/v2.0")
    error_message = "The Snowflake user must reference the identity's object id."
  }
}

run "access_to_prefixes" {
  module {
    source = "../modules/azure/blob-access"
  }

  variables {
    principal_id = "00000000-0000-0000-0000-000000000001"
    account_id   = run.functions.for_snowflake.account.id
    container    = "work"
    prefixes     = ["a/", "b/"]
    writer_role  = { id = "/providers/Microsoft.Authorization/roleDefinitions/writer" }
  }

  assert {
    condition = alltrue([
      azurerm_role_assignment.this.role_definition_id == var.writer_role.id,
      endswith(azurerm_role_assignment.this.scope, "/containers/work"),
      flatten(regexall("StringStartsWith '([^']*)'", azurerm_role_assignment.this.condition)) == ["a/", "b/"],
      strcontains(azurerm_role_assignment.this.condition, "blobs/delete"),
    ])
    error_message = "A writer must be restricted to its prefixes."
  }
}

run "stage" {
  module {
    source = "../modules/snowflake-azure"
  }

  variables {
    cloud      = run.functions.for_snowflake
    names      = var.deployment.snowflake
    stage_home = { database = "RAW", schema = "SNOWCHUTE", role = "LOADER" }
  }

  assert {
    condition     = snowflake_stage_external_azure.kept.url == "azure://acmedata.blob.core.windows.net/acme-work/"
    error_message = "The stage URL must be the work prefix, with a trailing slash."
  }

  assert {
    condition = alltrue([
      azurerm_role_assignment.delegate.principal_id == "00000000-0000-0000-0000-000000000006",
      azurerm_role_assignment.snowpipe[0].principal_id == "00000000-0000-0000-0000-000000000006",
    ])
    error_message = "Each grant must name a service principal's object id."
  }

  assert {
    condition = alltrue([
      endswith(azurerm_eventgrid_system_topic_event_subscription.ready[0].subject_filter[0].subject_begins_with, "/acme-work/blobs/pipes/v1/ready/"),
      strcontains(snowflake_execute.kept_integration[0].execute, "'https://acmedata.queue.core.windows.net/snowchute-azure-pipes'"),
      endswith(azurerm_role_assignment.snowpipe[0].scope, "/queues/snowchute-azure-pipes"),
    ])
    error_message = "Snowpipe must be notified of published files."
  }
}

run "root" {
  assert {
    condition     = length(output.secret_commands) == 2
    error_message = "Each secret must have an entry in secret_commands."
  }
}

run "webhook_replaces_email" {
  command = plan

  module {
    source = "../modules/azure"
  }

  variables {
    alert_emails = []
    deployment   = merge(var.deployment, { has_alert_webhook = true })
  }

  assert {
    condition     = length(azurerm_monitor_action_group.email.email_receiver) == 0
    error_message = "No address may be subscribed."
  }
}
