resource "google_compute_network" "this" {
  name                    = "snowchute"
  auto_create_subnetworks = false
}

resource "google_compute_subnetwork" "this" {
  name                     = "snowchute"
  network                  = google_compute_network.this.id
  ip_cidr_range            = "10.10.0.0/24"
  private_ip_google_access = true

  log_config {
    flow_sampling = 0.1
  }
}

resource "google_compute_address" "egress" {
  name = "snowchute-egress"
}

resource "google_compute_router" "this" {
  name    = "snowchute"
  network = google_compute_network.this.id
}

resource "google_compute_router_nat" "this" {
  name                               = "snowchute"
  router                             = google_compute_router.this.name
  nat_ip_allocate_option             = "MANUAL_ONLY"
  nat_ips                            = [google_compute_address.egress.self_link]
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}
