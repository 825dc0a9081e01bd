variable "client_id" {
  description = "The application's client id."
  type        = string
}
