variable "principal_id" {
  description = "The object id of the identity."
  type        = string
}

variable "account_id" {
  description = "The storage account's id."
  type        = string
}

variable "container" {
  description = "The container's name."
  type        = string
}

variable "prefixes" {
  description = "The prefixes that the identity may access. An empty prefix means the entire container."
  type        = list(string)
}

variable "writer_role" {
  description = "The role that allows the identity to write and delete. If null, access is read-only."
  type        = object({ id = string })
  default     = null
}
