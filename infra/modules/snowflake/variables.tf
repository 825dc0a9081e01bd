variable "names" {
  description = "The deployment's `snowflake` object."
  type = object({
    database      = string
    schemas       = list(string)
    ledger_schema = string
    warehouse     = string
    role          = string
    user          = string

    other_databases = optional(map(list(string)), {})
  })

  validation {
    # The names are interpolated into SQL as double-quoted identifiers.
    condition = alltrue([
      for name in flatten([
        [for key, value in var.names : value if key != "other_databases"],
        keys(var.names.other_databases), values(var.names.other_databases),
      ]) : can(regex("^[^\".|]+$", name))
    ])
    error_message = "A Snowflake name must not be empty, or contain a double quote, a dot or a vertical bar."
  }
}

variable "workload_identity" {
  description = "The cloud identity of object-created. On AWS the subject is its role's ARN; Google has no issuer."
  type        = object({ cloud = string, subject = string, issuer = optional(string) })
}
