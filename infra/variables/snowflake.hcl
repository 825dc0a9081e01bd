# Declares the Snowflake options. Each cloud's root and the snowflake module have this file as variables_snowflake.tf.

variable "set_read_consistency" {
  description = "Whether to set READ_CONSISTENCY_MODE to GLOBAL for the Snowflake account. Loads do not need it."
  type        = bool
  default     = false
}

variable "existing_warehouse" {
  description = "Whether the config's warehouse exists. If true, it is used unchanged and no resource monitor is created."
  type        = bool
  default     = false
}

variable "monthly_credits" {
  description = "The monthly credit quota at which a new warehouse is suspended."
  type        = number
  default     = 100
}

variable "reader_roles" {
  description = "Existing Snowflake roles that may read every table in the pipelines' schemas."
  type        = set(string)
  default     = []
}

variable "network_policy" {
  description = "An existing Snowflake network policy for the service user."
  type        = string
  default     = null
}
