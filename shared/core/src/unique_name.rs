//! Random suffixes for object names.

/// Returns 16 random hex digits from the operating system's generator, for a name that must be unique across processes.
pub fn generate_unique_suffix() -> String {
    // The version and variant bits of a UUID are constant, and each half has random bits at the other's positions.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}
