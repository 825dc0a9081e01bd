output "secret_stores" {
  description = "For each secret, the SNOWCHUTE_SECRETS of each function that reads it. `snowchute secret set` writes to them."
  value       = module.gcp.secret_stores
}

output "secret_commands" {
  description = "For each secret, the command that sets it from the file value.txt."
  value       = module.gcp.secret_commands
}
