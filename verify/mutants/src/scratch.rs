//! The copy of the workspace that is mutated. It is kept in `target`, so that its builds are too.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{
    Result,
    source::{self, CRATES, Mutant},
};

#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    /// Two runs in one copy would judge each other's mutants.
    _lock: File,
}

/// A built file of models.
#[derive(Debug)]
pub struct Executable {
    pub target: String,
    pub path: PathBuf,
}

impl Scratch {
    /// Brings the copy up to date, which also undoes the mutant of a run that was killed.
    pub fn of(root: &Path) -> Result<Self> {
        let folder = root.join("target/mutate");
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.with_extension("lock"))?;
        lock.try_lock().map_err(|error| format!("is another run under way? {error}"))?;

        let mut wanted = Vec::from(["Cargo.toml", "Cargo.lock"].map(PathBuf::from));
        for member in CRATES.iter().chain(&["verify"]) {
            wanted.extend(source::files(root, Path::new(member))?);
        }
        for file in source::files(&folder, Path::new(""))? {
            if !wanted.contains(&file) {
                fs::remove_file(folder.join(file))?;
            }
        }
        for file in wanted {
            let (bytes, copy) = (fs::read(root.join(&file))?, folder.join(file));
            if !fs::read(&copy).is_ok_and(|old| old == bytes) {
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::write(copy, bytes)?;
            }
        }
        Ok(Self { folder, _lock: lock })
    }

    /// Calls `judge` while the copy holds `mutant`.
    pub fn with<T>(&self, mutant: &Mutant, judge: impl FnOnce() -> Result<T>) -> Result<T> {
        let path = self.folder.join(&mutant.file);
        let original = fs::read_to_string(&path)?;
        fs::write(&path, mutant.change.apply(&original))?;
        let judged = judge();
        fs::write(&path, original)?;
        judged
    }

    /// Builds the models of one crate: those in the file `target`, or else all.
    pub fn build(&self, of_crate: &str, target: Option<&str>) -> Result<Vec<Executable>> {
        let package = format!("eyewall-{of_crate}-models");
        let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["test", "--no-run", "--locked", "--package", &package])
            .args(["--test", target.unwrap_or("*"), "--target-dir", "target"])
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .current_dir(&self.folder)
            .output()?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            return Err(
                format!("{package} does not compile, which proves nothing:\n{errors}").into()
            );
        }
        let executable = |line: &str| {
            let message: Value = serde_json::from_str(line).ok()?;
            let (target, path) = (&message["target"]["name"], &message["executable"]);
            Some(Executable { target: target.as_str()?.into(), path: path.as_str()?.into() })
        };
        Ok(String::from_utf8(output.stdout)?.lines().filter_map(executable).collect())
    }
}
