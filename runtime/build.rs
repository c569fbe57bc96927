//! Stops a build for another system with one message, which `compile_error!` would bury in others.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        println!("cargo::error=eyewall-runtime runs only on Linux");
    }
}
