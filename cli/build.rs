//! `include_dir!` does not report added and removed files to Cargo, so this script registers the embedded directory.

fn main() {
    println!("cargo::rerun-if-changed=../infra");
}
