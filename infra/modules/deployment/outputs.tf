output "name" {
  description = "The resource name prefix, including the environment."
  value       = local.name
}

output "functions" {
  description = "Each function, with its resource names and the buckets that it uses."
  value       = local.functions
}

output "watchers" {
  description = "The functions that need an event queue."
  value       = { for key, function in local.functions : key => function if length(function.watch) > 0 }
}

output "watches" {
  description = "Each location for which a function receives events."
  value       = local.watches
}

output "access" {
  description = "The prefixes that each function reads or writes in each bucket."
  value       = local.access
}

output "buckets" {
  description = "Every bucket in use."
  value       = toset(flatten([var.deployment.work.bucket, [for function in local.functions : function.buckets]]))
}

output "work" {
  description = "The work bucket, and the prefixes in it that infrastructure treats specially."
  value = merge(var.deployment.work, {
    staging         = "${var.deployment.work.prefix}staging/"
    staging_days    = 3
    snowflake_reads = [for prefix in ["staging/", local.published_prefix] : "${var.deployment.work.prefix}${prefix}"]
    pipe_ready      = "${var.deployment.work.prefix}${local.published_prefix}"
  })
}

output "timers" {
  description = "Every timer, by a name that is unique in the deployment."
  value       = local.timers
}

output "secret_prefix" {
  description = "The prefix of each secret's name in the secret store."
  value       = local.secret_prefix
}

output "secret_access" {
  description = "Each secret that each function uses."
  value       = local.secret_access
}

output "environment" {
  description = "The environment variables of every function, on every cloud."
  value       = { for env in compact([var.deployment.env]) : "SNOWCHUTE_ENV" => env }
}

output "max_instances" {
  description = "The validated instance limit."
  value       = var.max_instances
}

output "alert_events" {
  description = "The values of the log field `event` that raise an alert."
  value       = ["load_refused", "schema_drift", "fetch_failed", "overdue", "sweep_failed", "function_failed", "panic"]
}

output "heartbeat" {
  description = "The event that each function logs after a sweep, and the hours without it that raise an alert."
  value = {
    event = "sweep_finished"

    # The window spans two intervals, so one failed sweep raises no alert. Cloud Monitoring allows at most 25 hours.
    window_hours = min(25, ceil(2 * var.deployment.sweep_interval_minutes / 60) + 1)
  }
}

output "azure_account" {
  description = "The storage account that contains the containers."
  value       = var.deployment.azure_account
}

output "snowflake" {
  description = "The Snowflake object names, or null if no pipeline has a table."
  value       = var.deployment.snowflake
}
