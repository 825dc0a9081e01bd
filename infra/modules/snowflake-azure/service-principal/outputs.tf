output "object_id" {
  description = "The service principal's object id."
  value       = data.azuread_service_principal.this.object_id
}
