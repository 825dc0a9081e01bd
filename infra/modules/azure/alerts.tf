resource "azurerm_log_analytics_workspace" "this" {
  name                = local.name
  resource_group_name = local.resource_group
  location            = var.location
  retention_in_days   = 30
}

resource "azurerm_application_insights" "this" {
  name                = local.name
  resource_group_name = local.resource_group
  location            = var.location
  workspace_id        = azurerm_log_analytics_workspace.this.id
  application_type    = "other"
}

resource "azurerm_monitor_action_group" "email" {
  name                = local.name
  resource_group_name = local.resource_group
  short_name          = "snowchute"

  dynamic "email_receiver" {
    for_each = var.alert_emails
    content {
      name                    = email_receiver.value
      email_address           = email_receiver.value
      use_common_alert_schema = true
    }
  }
}

# The host records each output line of a function as a trace, and writes its own trace for a poison message.
resource "azurerm_monitor_scheduled_query_rules_alert_v2" "events" {
  name                 = "${local.name}-events"
  description          = "A function logged an event that requires attention, or an event exhausted its delivery attempts."
  resource_group_name  = local.resource_group
  location             = var.location
  scopes               = [azurerm_application_insights.this.id]
  severity             = 1
  evaluation_frequency = "PT15M"
  window_duration      = "PT15M"

  # A new workspace has no tables until its first record arrives.
  skip_query_validation = true

  criteria {
    query                   = <<-KQL
      traces
      | extend event = iff(message has "reached MaxDequeueCount", "dead_letter", tostring(parse_json(message).event))
      | where event in (${join(", ", formatlist("%q", concat(module.deployment.alert_events, ["dead_letter"])))})
    KQL
    time_aggregation_method = "Count"
    operator                = "GreaterThan"
    threshold               = 0

    dimension {
      name     = "event"
      operator = "Include"
      values   = ["*"]
    }
  }

  action {
    action_groups = [azurerm_monitor_action_group.email.id]
  }
}

resource "azurerm_monitor_scheduled_query_rules_alert_v2" "heartbeat" {
  for_each = local.functions

  name                    = "${each.value.name}-not-running"
  description             = "No ${module.deployment.heartbeat.event} in ${module.deployment.heartbeat.window_hours} hours."
  resource_group_name     = local.resource_group
  location                = var.location
  scopes                  = [azurerm_application_insights.this.id]
  severity                = 1
  evaluation_frequency    = "PT15M"
  auto_mitigation_enabled = true
  skip_query_validation   = true

  # Azure supports no window between 6 hours and one day, so the query applies the exact window.
  window_duration = module.deployment.heartbeat.window_hours <= 6 ? "PT6H" : "P2D"

  criteria {
    query                   = <<-KQL
      traces
      | where timestamp > ago(${module.deployment.heartbeat.window_hours}h)
      | where cloud_RoleName =~ "${azurerm_function_app_flex_consumption.function[each.key].name}"
      | where tostring(parse_json(message).event) == "${module.deployment.heartbeat.event}"
    KQL
    time_aggregation_method = "Count"
    operator                = "LessThan"
    threshold               = 1
  }

  action {
    action_groups = [azurerm_monitor_action_group.email.id]
  }
}

# Timers have no poison queue, and a killed function logs nothing. The host records each invocation as a request.
resource "azurerm_monitor_scheduled_query_rules_alert_v2" "timer_failures" {
  name                  = "${local.name}-timer-failed"
  description           = "A timer invocation failed."
  resource_group_name   = local.resource_group
  location              = var.location
  scopes                = [azurerm_application_insights.this.id]
  severity              = 1
  evaluation_frequency  = "PT15M"
  window_duration       = "PT15M"
  skip_query_validation = true

  criteria {
    query                   = <<-KQL
      requests
      | where name startswith "timer" and tostring(success) =~ "false"
    KQL
    time_aggregation_method = "Count"
    operator                = "GreaterThan"
    threshold               = 0
  }

  action {
    action_groups = [azurerm_monitor_action_group.email.id]
  }
}

resource "azurerm_monitor_metric_alert" "undelivered" {
  name                = "${local.name}-undelivered"
  description         = "Event Grid could not deliver an event to a function's queue."
  resource_group_name = local.resource_group
  scopes              = [local.system_topic.id]
  severity            = 1
  frequency           = "PT15M"
  window_size         = "PT15M"

  criteria {
    metric_namespace = "Microsoft.EventGrid/systemTopics"
    metric_name      = "DeadLetteredCount"
    aggregation      = "Total"
    operator         = "GreaterThan"
    threshold        = 0
  }

  action {
    action_group_id = azurerm_monitor_action_group.email.id
  }
}
