//! Links Aeron's C library, if the feature `aeron` is on.

use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_AERON").is_none() {
        return;
    }
    println!("cargo::rerun-if-env-changed=AERON_BUILD");
    let Some(build) = env::var_os("AERON_BUILD").and_then(|path| fs::canonicalize(path).ok())
    else {
        return println!(
            "cargo::error=run `build-aeron DIR`, and set AERON_BUILD to DIR's full path"
        );
    };
    println!("cargo::rustc-link-search={}/lib", build.display());
    println!("cargo::rustc-env=AERON_DRIVER={}/binaries/aeronmd_s", build.display());
}
