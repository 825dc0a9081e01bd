output "egress_address" {
  description = "The egress IP address, for a partner's allowlist or a Snowflake network policy."
  value       = google_compute_address.egress.address
}
