# Declares the variables of every cloud. Each cloud's root and module have this file as variables_common.tf.

variable "deployment" {
  description = "The output of `snowchute deployment`. The `deployment` module declares its type."
  type        = any
}

variable "package_dir" {
  description = "The output directory of `snowchute package`."
  type        = string
}

variable "alert_emails" {
  description = "The email addresses that receive alerts for refused loads, schema drift, failed fetches and dead letters."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for email in var.alert_emails : can(regex("^[^@ ]+@[^@ ]+$", email))])
    error_message = "Every address in alert_emails must be valid."
  }

  validation {
    condition     = length(var.alert_emails) > 0 || try(var.deployment.has_alert_webhook, false)
    error_message = "Alerts would reach nobody: add an address to alert_emails, or set alerts.webhook_url in snowchute.toml."
  }
}

variable "name" {
  description = "The prefix of every resource name. The config's environment is appended to it."
  type        = string
  default     = "snowchute"
}

variable "existing_buckets" {
  description = "The existing buckets (on Azure, containers), which are used unchanged. The other buckets are created."
  type        = set(string)
  default     = []
}

variable "max_instances" {
  description = "The maximum number of instances of one function that process events concurrently, from 2 to 16."
  type        = number
  default     = 8
}
