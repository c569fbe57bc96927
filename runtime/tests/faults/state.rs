//! State that is saved at a stop.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use eyewall_runtime::{Bolt, Context, Output, Result, RunError};

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, kill_worker_of, wait_for_flow},
    support::{Call, Numbers, bolt, build, each, finish},
};

/// The state `b"sample"` of the only task of a component, in version 1 of the format.
const SAMPLE: &[u8] = include_bytes!("samples/state-1.bin");

fn keys(rig: &Rig, more: &str) -> String {
    format!("topology.state.dir: {:?}, {more}", rig.path().join("state"))
}

fn file(rig: &Rig, name: &str) -> PathBuf {
    rig.path().join("state/test").join(name)
}

/// Notes what it is given, and saves `test.state`.
struct Keeper(Context);

impl Bolt for Keeper {
    type In = u64;
    type Out = ();

    fn execute(&mut self, _: u64, _: &mut Output<()>) -> Result {
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        match self.0.config().get::<String>("test.state")? {
            Some(state) if state == "refuse" => Err("it cannot save".into()),
            state => Ok(state.map(String::into_bytes)),
        }
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        Notes::of(&self.0).add("restored", str::from_utf8(state)?);
        Ok(())
    }
}

/// Returns a topology whose `Keeper` has an awkward name, and whose state file holds the sample.
fn keeper() -> (Rig, PathBuf) {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..u64::MAX).open()).stream();
        topology.bolt("../a b", |task| Keeper(task.clone())).shuffle(&numbers);
    });
    let path = file(&rig, "%2E%2E%2Fa%20b.0.state");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, SAMPLE).unwrap();
    (rig, path)
}

#[test]
fn a_count_goes_on_after_each_stop_whatever_the_workers_and_a_finished_run_leaves_nothing() {
    let (rig, mut total) = (Rig::new(counting::declare), 0);
    for workers in [1, 3, 2] {
        let running = rig.start(&keys(&rig, &format!("topology.workers: {workers}")));
        wait_for_flow(running.control(), "count");
        let executed = running.stop().unwrap().counts("count").executed;
        total += executed;
        assert_eq!(check_totals(&rig.notes), total);
    }
    assert_eq!(fs::metadata(file(&rig, "count.7.state")).unwrap().permissions().mode(), 0o100600);

    finish(rig.start(&keys(&rig, &format!("test.count: {}", 2 * total + 100)))).unwrap();
    assert_eq!(check_totals(&rig.notes), 2 * total + 100);
    let left = fs::read_dir(file(&rig, "")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(left.eq(["lock"]));
}

#[test]
fn the_stored_sample_is_read_and_is_what_is_written() {
    let (rig, path) = keeper();
    rig.start(&keys(&rig, "test.state: other")).stop().unwrap();
    rig.start(&keys(&rig, "test.state: sample")).stop().unwrap();
    assert_eq!(rig.notes.lines("restored"), ["sample", "other"]);
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);

    rig.start(&keys(&rig, "")).stop().unwrap();
    assert!(!path.exists(), "a task that saves nothing must not get older state back");
}

#[test]
fn an_error_in_restore_names_the_file() {
    let (rig, path) = keeper();
    let forgetful = build(|topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..1).open());
        topology.bolt("../a b", |_| each(|_, _| ())).shuffle(&numbers.stream());
    });
    let error = forgetful.run_local(rig.config(&keys(&rig, ""))).unwrap_err().to_string();
    assert!(
        error.contains(&format!("while restoring its state from {}", path.display())),
        "{error}"
    );
}

#[test]
fn a_bad_file_is_an_error_and_is_left_as_it_is() {
    let (rig, path) = keeper();
    let changed = |at: usize, mend_checksum: bool| {
        let (mut bytes, end) = (SAMPLE.to_vec(), SAMPLE.len() - 4);
        bytes[at] += 1;
        if mend_checksum {
            let checksum = crc32fast::hash(&bytes[..end]);
            bytes[end..].copy_from_slice(&checksum.to_le_bytes());
        }
        bytes
    };
    let flipped = (0..SAMPLE.len()).step_by(3).map(|at| changed(at, false));
    let cut = [0, 7, 16, SAMPLE.len() - 1].map(|len| SAMPLE[..len].to_vec());
    // Removing only the one file would mix a fresh task with the state of the others.
    let afresh = "remove its directory to start afresh";
    let discard =
        r#"to start without the component's state, set topology.state.discard to ["../a b"]"#;
    let cases = flipped.chain(cut).map(|bytes| (bytes, "is damaged", afresh)).chain([
        (changed(8, true), "has format version 2, and this release reads 1", afresh),
        (changed(12, true), "was saved by one of 2 tasks, but there are 1 now", discard),
    ]);
    for (bytes, cause, advice) in cases {
        fs::write(&path, &bytes).unwrap();
        let error = rig.topology.start_local(rig.config(&keys(&rig, ""))).unwrap_err();
        let cause = format!("it {cause}; {advice}");
        assert_eq!(error, RunError::State { path: path.display().to_string(), cause });
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    assert!(!rig.notes.has("restored"));
}

#[test]
fn an_abort_a_failed_save_and_a_failed_write_leave_the_old_state() {
    let (rig, path) = keeper();
    drop(rig.start(&keys(&rig, "test.state: new")));
    let error = rig.start(&keys(&rig, "test.state: refuse")).stop().unwrap_err();
    assert_eq!(error.to_string(), r#""../a b" task 1 failed: it cannot save"#);

    fs::create_dir(path.with_extension("draft")).unwrap();
    let error = rig.start(&keys(&rig, "test.state: new")).stop().unwrap_err();
    assert!(matches!(error, RunError::State { .. }), "{error}");
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
}

#[test]
fn a_folder_that_is_taken_or_cannot_be_made_is_refused_at_the_start() {
    let (rig, path) = keeper();
    let _first = rig.start(&keys(&rig, ""));
    let error = rig.try_start(&keys(&rig, "")).unwrap_err().to_string();
    assert!(error.ends_with("another run is using it"), "{error}");

    let error = rig.try_start(&format!("topology.state.dir: {path:?}")).unwrap_err();
    assert!(matches!(error, RunError::State { .. }), "{error}");
}

#[test]
fn a_death_between_the_last_call_and_the_save_is_a_loss() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", Numbers::new(0..u64::MAX).open()).stream();
        let first = topology.bolt("b", |_| each(|_, _| {})).shuffle(&numbers).stream();
        let last = topology.bolt("c", |task| {
            let notes = Notes::of(task);
            bolt::<u64, ()>(move |call, _| {
                if let Call::Finish(_) = call {
                    notes.add("finishing", "");
                    notes.wait_for("go", 1);
                }
                Ok(())
            })
        });
        last.shuffle(&first);
    });
    let running = rig.start(&keys(&rig, "topology.workers: 2, topology.stop.timeout.secs: 600"));
    running.control().stop().unwrap();
    rig.notes.wait_for("finishing", 1);
    kill_worker_of(running.control(), "b");
    rig.notes.add("go", "");
    let error = finish(running).unwrap_err().to_string();
    assert!(error.ends_with(r#"the state of "b" task 2 went with it"#), "{error}");
}
