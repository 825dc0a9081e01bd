variable "cloud" {
  description = "The `for_snowflake` output of the `gcp` module."
  type = object({
    name          = string
    work          = object({ bucket = string, prefix = string, snowflake_reads = list(string), pipe_ready = string })
    project       = string
    storage_agent = string
  })
}

variable "names" {
  description = "The deployment's `snowflake` object."
  type        = object({ stage = string, auto_ingest = bool, notification_integration = optional(string) })
}

variable "stage_home" {
  description = "The `snowflake` module's output of the same name."
  type        = object({ database = string, schema = string, role = string })
}
