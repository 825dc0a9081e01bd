variable "subscription_id" {
  description = "The subscription's id."
  type        = string

  validation {
    condition     = var.subscription_id != ""
    error_message = "Set subscription_id."
  }
}
