//! A task whose constructor can fail.

use std::{fs::File, io::Write, path::PathBuf};

use eyewall_runtime::*;

use crate::support::{Numbers, build, finish};

struct Journal(File);

impl Journal {
    fn open(task: &Context) -> Result<Self> {
        let path: PathBuf = task.config().get("journal.path")?.ok_or("set journal.path")?;
        Ok(Self(File::create(path)?))
    }
}

impl Bolt for Journal {
    type In = u64;
    type Out = ();

    fn execute(&mut self, number: u64, _: &mut Output<()>) -> Result {
        Ok(writeln!(self.0, "{number}")?)
    }
}

#[test]
fn a_constructors_error_comes_back_from_the_start_with_its_task() -> Result {
    let topology = build(|topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..3).open()).stream();
        topology.bolt("journal", Journal::open).shuffle(&numbers);
    });
    let error = topology.start_local(Config::new()).unwrap_err();
    assert_eq!(error.to_string(), "\"journal\" task 1 failed: set journal.path");

    let folder = tempfile::tempdir()?;
    let config = |file| Config::new().set("journal.path", folder.path().join(file));
    let error = topology.start_local(config("missing/journal")).unwrap_err();
    assert!(error.to_string().contains("No such file"), "{error}");

    finish(topology.start_local(config("journal"))?)?;
    assert_eq!(std::fs::read_to_string(folder.path().join("journal"))?, "0\n1\n2\n");
    Ok(())
}
