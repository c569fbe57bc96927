//! Checks that the processes that live for the whole run do not grow: the supervisors' and worker 0.

use std::{fs, process};

use eyewall_runtime::{Control, Result};

#[derive(Clone, Copy, Default)]
struct Footprint {
    resident_kib: u64,
    files: u64,
}

impl Footprint {
    fn of(pid: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        let resident_kib = resident.split_whitespace().next()?.parse().ok()?;
        let files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count() as u64;
        Some(Self { resident_kib, files })
    }
}

/// Each process's peaks in the first and in the second half of the run.
#[derive(Default)]
pub struct Footprints([[Footprint; 2]; 2]);

impl Footprints {
    pub fn sample(&mut self, control: &Control, second_half: bool) {
        let worker = control.status().ok().and_then(|status| status.workers.first()?.pid);
        for (peaks, pid) in self.0.iter_mut().zip([Some(process::id()), worker]) {
            let (peak, now) = (&mut peaks[usize::from(second_half)], pid.and_then(Footprint::of));
            let Footprint { resident_kib, files } = now.unwrap_or_default();
            (peak.resident_kib, peak.files) =
                (peak.resident_kib.max(resident_kib), peak.files.max(files));
        }
    }

    /// Fails if a process has grown. The margins allow for placements of different sizes.
    pub fn judge(&self) -> Result {
        let mut outcome = Ok(());
        for (name, [early, late]) in ["the supervisors", "worker 0"].iter().zip(self.0) {
            println!(
                "peaks of {name}, by half: {} and {} KiB resident, {} and {} open files",
                early.resident_kib, late.resident_kib, early.files, late.files
            );
            let grew =
                late.resident_kib > early.resident_kib + (8 << 10) || late.files > early.files + 16;
            if grew && early.files > 0 {
                outcome = Err(format!("{name} grew").into());
            }
        }
        outcome
    }
}
