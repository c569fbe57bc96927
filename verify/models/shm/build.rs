//! Switches the shipped source over to loom's primitives, for this package alone.

fn main() {
    println!("cargo::rustc-cfg=eyewall_loom");
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"futures\"))");
    println!("cargo::rerun-if-changed=build.rs");
}
