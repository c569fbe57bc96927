//! Finds an example's program, and builds it if need be.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

/// The program of the example with this name, in the test's own profile. Plain `cargo test` has
/// built it; `cargo test --test ...` has not.
pub fn example(name: &str) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);

    let test = env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).expect("a test lies in <target>/<profile>/deps");
    let program = folder.join("examples").join(name);
    if is_fresh(&program) != Some(true) {
        let profile = folder.file_name().unwrap().to_str().unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--example", name]);
        cargo.args(["--profile", if profile == "debug" { "dev" } else { profile }]);
        let built = cargo.arg("--target-dir").arg(folder.parent().unwrap()).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    }
    program
}

/// Whether it is newer than all the sources that Cargo lists beside it. Asking Cargo itself could
/// rebuild it with other features, while other tests run it.
fn is_fresh(program: &Path) -> Option<bool> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let (built, rule) = (modified(program)?, fs::read_to_string(program.with_extension("d")).ok()?);
    let mut sources = rule.split_once(": ")?.1.split_whitespace();
    Some(sources.all(|source| modified(source.as_ref()).is_some_and(|time| time <= built)))
}
