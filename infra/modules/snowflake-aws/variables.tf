variable "cloud" {
  description = "The `for_snowflake` output of the `aws` module."
  type = object({
    name           = string
    work           = object({ bucket = string, prefix = string, snowflake_reads = list(string), pipe_ready = string })
    partition      = string
    account_id     = string
    pipe_topic_arn = optional(string)
  })
}

variable "names" {
  description = "The deployment's `snowflake` object."
  type        = object({ stage = string, auto_ingest = bool })
}

variable "stage_home" {
  description = "The `snowflake` module's output of the same name."
  type        = object({ database = string, schema = string, role = string })
}

variable "enable_outbound_federation" {
  description = "Whether to enable outbound identity federation for the AWS account. If false, it must already be enabled."
  type        = bool
  default     = false
}
