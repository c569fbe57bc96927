//! Moves messages between processes without copying them.

#[cfg(not(target_os = "linux"))]
compile_error!("eyewall-shm works only on Linux");

mod error;
mod mesh;
mod protocol;
mod segment;

pub use error::Error;
pub use mesh::Mesh;
pub use segment::LaneSpec;
