variable "project" {
  description = "The project's id."
  type        = string
}

variable "region" {
  description = "The region of all resources."
  type        = string
  default     = "europe-west1"
}

variable "package_dir" {
  description = "The output directory of `snowchute package`."
  type        = string
}
