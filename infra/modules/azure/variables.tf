# The azure root has this file as variables_module.tf, and passes each variable to this module.

variable "location" {
  description = "The region. It must support Flex Consumption."
  type        = string

  validation {
    condition     = var.location != ""
    error_message = "Set location."
  }
}

variable "existing_account_resource_group" {
  description = "The resource group of storage.azure_account, if that account exists. Otherwise it is created."
  type        = string
  default     = null
}

variable "existing_system_topic" {
  description = "That account's Event Grid system topic, if it has one. It needs a system-assigned identity."
  type        = string
  default     = null

  validation {
    condition     = var.existing_system_topic == null || var.existing_account_resource_group != null
    error_message = "existing_system_topic requires an existing storage account: set existing_account_resource_group."
  }
}

variable "subnet_id" {
  description = "A subnet delegated to Microsoft.App/environments. Its NAT gateway provides the static egress IP address."
  type        = string
  default     = null
}
