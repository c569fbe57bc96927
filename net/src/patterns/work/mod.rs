//! Jobs that are shared out among workers.
//!
//! A job goes to a worker that has room for it. The distributor keeps its bytes until that worker has
//! finished it, and gives it to another if the worker leaves or dies first. So each job is finished at
//! least once, and more than once only if a worker's session ended before its news arrived.
//!
//! ```
//! use std::time::Duration;
//! use eyewall_net::work::{Distributor, Worker};
//!
//! let mut distributor = Distributor::bind("127.0.0.1:0")?;
//! let mut worker = Worker::connect(distributor.local_addr(), 1)?;
//! std::thread::spawn(move || {
//!     while let Ok(job) = worker.recv() {
//!         println!("resizing {}", String::from_utf8_lossy(&job));
//!         job.finish();
//!     }
//! });
//!
//! distributor.send(b"cat.png")?;
//! distributor.send(b"dog.png")?;
//! distributor.close(Duration::from_secs(30))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assignments;
mod distributor;
mod format;
mod worker;

pub use self::{
    distributor::Distributor,
    format::MAX_ROOM,
    worker::{Job, Worker},
};
