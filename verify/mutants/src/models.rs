//! The loom models, and the order in which they are tried on a mutant.

use std::{
    collections::HashSet,
    fmt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use crate::{
    Result,
    scratch::Scratch,
    source::{CRATES, Mutant},
    trial::{self, Outcome},
};

/// The longest that an unmutated model may take.
const LIMIT: Duration = Duration::from_secs(300);

/// A model that takes longer than this waits until the quick ones of every crate have passed.
const SLOW: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Models<'a> {
    scratch: &'a Scratch,
    all: Vec<Model>,
}

#[derive(Debug)]
struct Model {
    of_crate: &'static str,
    target: String,
    executable: PathBuf,
    test: String,
    /// How long it takes unmutated.
    time: Duration,
    /// The files in which it has caught a mutant during this run.
    caught_in: HashSet<PathBuf>,
}

#[derive(Debug)]
pub enum Verdict {
    Caught {
        model: String,
        panic: String,
    },
    /// No model failed. One that hung is no proof, so it is only mentioned.
    Survived {
        passed: usize,
        undecided: Vec<String>,
    },
}

/// Whether the models of a crate compile `file`. All are built on `ring`.
fn reaches(of_crate: &str, file: &Path) -> bool {
    file.starts_with(of_crate) || file.starts_with("ring")
}

impl<'a> Models<'a> {
    /// Finds the models that could catch one of `mutants`, and fails unless all pass as they are.
    pub fn pass_unmutated(scratch: &'a Scratch, mutants: &[Mutant]) -> Result<Self> {
        let mut all = Vec::new();
        for of_crate in CRATES {
            if !mutants.iter().any(|mutant| reaches(of_crate, &mutant.file)) {
                continue;
            }
            for built in scratch.build(of_crate, None)? {
                let list = Command::new(&built.path).arg("--list").output()?.stdout;
                let list = String::from_utf8(list)?;
                all.extend(list.lines().filter_map(|it| it.strip_suffix(": test")).map(|test| {
                    Model {
                        of_crate,
                        target: built.target.clone(),
                        executable: built.path.clone(),
                        test: test.into(),
                        time: Duration::ZERO,
                        caught_in: HashSet::new(),
                    }
                }));
            }
        }
        for model in &mut all {
            model.time = match model.run(LIMIT)? {
                (Outcome::Passed, time) => time,
                (Outcome::Failed(why) | Outcome::Undecided(why), _) => {
                    return Err(format!("{model} does not pass unmutated: {why}").into());
                }
            };
        }
        println!("{} models pass unmutated", all.len());
        Ok(Self { scratch, all })
    }

    /// Tries the models on the mutant that the scratch copy holds, until one fails.
    pub fn judge(&mut self, mutant: &Mutant) -> Result<Verdict> {
        self.all.sort_by_key(|model| model.distance(&mutant.file));
        let (mut built, mut passed, mut undecided) = (HashSet::new(), 0, Vec::new());
        for model in self.all.iter_mut().filter(|model| reaches(model.of_crate, &mutant.file)) {
            if built.insert(model.executable.clone()) {
                let rebuilt = self.scratch.build(model.of_crate, Some(&model.target))?;
                if !rebuilt.iter().any(|rebuilt| rebuilt.path == model.executable) {
                    return Err(format!("{model} was built in another place").into());
                }
            }
            // A weaker ordering lets loads see more values, which makes a model longer.
            match model.run(10 * model.time + Duration::from_secs(20))?.0 {
                Outcome::Passed => passed += 1,
                Outcome::Undecided(why) => undecided.push(format!("{model}: {why}")),
                Outcome::Failed(panic) => {
                    model.caught_in.insert(mutant.file.clone());
                    return Ok(Verdict::Caught { model: model.to_string(), panic });
                }
            }
        }
        Ok(Verdict::Survived { passed, undecided })
    }
}

impl Model {
    /// Least for the models that are likeliest to catch a change to `file`, and quickest.
    fn distance(&self, file: &Path) -> impl Ord + use<> {
        let is_namesake = file.with_extension("").iter().any(|part| *part == *self.target);
        let is_unproven = !self.caught_in.contains(file);
        (is_unproven, self.time > SLOW, !file.starts_with(self.of_crate), !is_namesake, self.time)
    }

    fn run(&self, limit: Duration) -> Result<(Outcome, Duration)> {
        let mut test = Command::new(&self.executable);
        // Loom takes bounds from the environment. A failed model often aborts, and so would lose
        // any output that was captured.
        test.env_clear().args(["--exact", &self.test, "--no-capture"]);
        Ok(trial::run(test, limit)?)
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.of_crate, self.target, self.test)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Caught { model, panic } => write!(f, "{model}: {panic:.80}"),
            Self::Survived { passed, undecided } => {
                write!(f, "{passed} models passed")?;
                undecided.iter().try_for_each(|model| write!(f, "\n    undecided: {model}"))
            }
        }
    }
}
