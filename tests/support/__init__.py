"""Fakes of Snowflake and the cloud services, all on loopback. See tests/README.md."""
