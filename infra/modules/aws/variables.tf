# The aws root has this file as variables_module.tf, and passes each variable to this module.

variable "network" {
  description = "Private subnets for the functions. Their NAT gateway provides the static egress IP address."
  type        = object({ subnet_ids = set(string), security_group_ids = set(string) })
  default     = null
}

variable "noncurrent_version_days" {
  description = "The number of days after which a new bucket deletes a noncurrent object version. 0 retains every version."
  type        = number
  default     = 30

  validation {
    condition     = var.noncurrent_version_days >= 0 && floor(var.noncurrent_version_days) == var.noncurrent_version_days
    error_message = "noncurrent_version_days must be an integer of 0 or more."
  }
}
