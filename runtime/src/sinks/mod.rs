//! Ready-made bolts that write a topology's results out.

mod directory;
mod files;

pub use files::FileSink;
