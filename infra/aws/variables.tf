variable "region" {
  description = "The region of all resources, including existing buckets."
  type        = string

  validation {
    condition     = var.region != ""
    error_message = "Set region."
  }
}

variable "enable_outbound_federation" {
  description = "Whether to enable outbound identity federation for the AWS account. If false, it must already be enabled."
  type        = bool
  default     = false
}
