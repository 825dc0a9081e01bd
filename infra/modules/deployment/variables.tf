variable "deployment" {
  description = "The output of `snowchute deployment --cloud CLOUD`."

  # A location is a bucket (on Azure, a container) and a prefix that is empty or ends in a slash.
  type = object({
    cloud         = string
    env           = optional(string)
    azure_account = optional(string)
    work          = object({ bucket = string, prefix = string })

    # Contains only the functions that the pipelines need, by binary name.
    functions = map(object({
      # The function receives events for `watch`, reads `read`, and reads, writes and deletes in `write`.
      watch = list(object({ bucket = string, prefix = string }))
      read  = list(object({ bucket = string, prefix = string }))
      write = list(object({ bucket = string, prefix = string }))

      # The key is the secret's name in the config.
      secrets = map(object({ written_back = bool }))

      # `cron` is in the cloud's own syntax. The sweep has no pipeline.
      timers = list(object({ pipeline = optional(string), cron = string }))
    }))

    # This is the maximum interval between two sweeps, at most one day.
    sweep_interval_minutes = optional(number, 60)

    # This is null when no pipeline has a table. Names are in upper case.
    snowflake = optional(object({
      account       = string
      database      = string
      schemas       = list(string)
      ledger_schema = string
      stage         = string
      warehouse     = string
      role          = string
      user          = string
      auto_ingest   = bool

      # The schemas of the tables in each database other than `database`.
      other_databases = optional(map(list(string)), {})

      # Needed for auto-ingest on Google Cloud and Azure.
      notification_integration = optional(string)
    }))

    # With a webhook, the functions have its secret, and alert_emails may be empty.
    has_alert_webhook = optional(bool, false)

    # Printed by `snowchute plan`; Terraform does not read them.
    cost_notes = list(string)
  })

  validation {
    condition     = var.deployment.cloud == var.cloud
    error_message = "deployment.cloud does not match this module. Run `snowchute deployment --cloud ${var.cloud}`."
  }

  validation {
    condition     = length(setsubtract(keys(var.deployment.functions), ["object-created", "scheduled-fetch", "zip-extract"])) == 0
    error_message = "The keys of deployment.functions must be object-created, scheduled-fetch or zip-extract."
  }

  validation {
    condition = alltrue([
      for location in flatten([var.deployment.work, [for f in var.deployment.functions : [f.watch, f.read, f.write]]]) :
      can(regex("^([^*?'\"\\\\$]+/)?$", location.prefix))
    ])
    error_message = "A prefix must be empty or end in a slash, and must contain none of * ? ' \" \\ $, which access policies would misinterpret."
  }

  validation {
    condition     = var.cloud != "azure" || var.deployment.azure_account != null
    error_message = "Set storage.azure_account in snowchute.toml."
  }

  validation {
    condition     = var.cloud == "aws" || try(!var.deployment.snowflake.auto_ingest || var.deployment.snowflake.notification_integration != null, true)
    error_message = "auto_ingest needs snowflake.notification_integration in snowchute.toml."
  }
}

variable "cloud" {
  description = "The cloud of the calling module: gcp, azure or aws."
  type        = string
}

variable "name" {
  description = "The prefix of every resource name. The config's environment is appended to it."
  type        = string

  validation {
    # Google limits a service account id to 30 characters, including the suffix.
    condition     = can(regex("^[a-z][A-Za-z0-9_-]{1,22}$", join("-", compact([var.name, var.deployment.env]))))
    error_message = "name and the environment together must have 2 to 23 letters, digits and hyphens, starting with a lower-case letter."
  }
}

variable "max_instances" {
  description = "The maximum number of instances of one function that process events concurrently."
  type        = number

  validation {
    condition     = var.max_instances >= 2 && var.max_instances <= 16
    error_message = "max_instances must be from 2 to 16: each instance may wait on a table's lock, Snowflake allows 20 waiters, and timers need the rest."
  }
}
