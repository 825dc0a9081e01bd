# The gcp root has this file as variables_module.tf, and passes each variable to this module.

variable "project" {
  description = "The project's id."
  type        = string

  validation {
    condition     = var.project != ""
    error_message = "Set project."
  }
}

variable "region" {
  description = "The region of the services and new buckets."
  type        = string

  validation {
    condition     = var.region != ""
    error_message = "Set region."
  }
}

variable "network" {
  description = "A VPC and subnet for all outgoing traffic. Its Cloud NAT provides the static egress IP address."
  type        = object({ network = string, subnetwork = string })
  default     = null
}

variable "base_image" {
  description = "The base image of each function. It needs glibc and root certificates."
  type        = string
  default     = "gcr.io/distroless/cc-debian13:nonroot"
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
