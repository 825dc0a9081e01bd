resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = local.project
  display_name = "${local.name}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }
}

locals {
  channels = [for channel in google_monitoring_notification_channel.email : channel.id]

  function_log_filter = join(" AND ", [
    "resource.type=\"cloud_run_revision\"",
    "resource.labels.service_name=(${join(" OR ", [for function in local.functions : "\"${function.name}\""])})",
  ])
}

resource "google_monitoring_alert_policy" "event" {
  for_each = toset(module.deployment.alert_events)

  project               = local.project
  display_name          = "${local.name}: ${each.key}"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "A function logged ${each.key}"

    condition_matched_log {
      filter = "${local.function_log_filter} AND jsonPayload.event=\"${each.key}\""
    }
  }

  alert_strategy {
    auto_close = "3600s"

    notification_rate_limit {
      period = "900s"
    }
  }
}

resource "google_monitoring_alert_policy" "dead_letters" {
  project               = local.project
  display_name          = "${local.name}: dead letters"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "An event exhausted its delivery attempts"

    condition_threshold {
      filter = join(" AND ", [
        "resource.type=\"pubsub_subscription\"",
        "resource.labels.subscription_id=\"${google_pubsub_subscription.dead_letters.name}\"",
        "metric.type=\"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }
}

resource "google_logging_metric" "heartbeat" {
  project = local.project
  name    = "${replace(local.name, "-", "_")}_heartbeat"
  filter  = "${local.function_log_filter} AND jsonPayload.event=\"${module.deployment.heartbeat.event}\""
}

# This alert uses PromQL, because a metric-absence condition never fires for a function that has never run.
resource "google_monitoring_alert_policy" "heartbeat" {
  for_each = local.functions

  project               = local.project
  display_name          = "${each.value.name}: not running"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "No ${module.deployment.heartbeat.event} in ${module.deployment.heartbeat.window_hours} hours"

    condition_prometheus_query_language {
      query = format(
        "(sum(increase(logging_googleapis_com:user_%s{monitored_resource=\"cloud_run_revision\",service_name=\"%s\"}[%dh])) or vector(0)) == 0",
        google_logging_metric.heartbeat.name, each.value.name, module.deployment.heartbeat.window_hours,
      )
      evaluation_interval = "300s"

      # A new log-based metric takes minutes to become visible.
      disable_metric_validation = true
    }
  }
}

# This alert exists because timers have no dead-letter queue, and a killed function logs nothing.
resource "google_monitoring_alert_policy" "timer_failures" {
  project               = local.project
  display_name          = "${local.name}: timer failed"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "A Cloud Scheduler job failed"

    condition_matched_log {
      filter = join(" AND ", [
        "resource.type=\"cloud_scheduler_job\"",
        "resource.labels.job_id=(${join(" OR ", [for job in google_cloud_scheduler_job.timer : "\"${job.name}\""])})",
        "severity>=ERROR",
      ])
    }
  }

  alert_strategy {
    auto_close = "3600s"

    notification_rate_limit {
      period = "900s"
    }
  }
}
