variable "cloud" {
  description = "The `for_snowflake` output of the `azure` module."
  type = object({
    name         = string
    work         = object({ bucket = string, prefix = string, snowflake_reads = list(string), pipe_ready = string })
    tenant_id    = string
    account      = object({ id = string, name = string })
    system_topic = object({ name = string, resource_group_name = string, principal_id = string })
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
