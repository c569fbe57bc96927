//! The program behind `verify/mutate`.

mod excuses;
mod models;
mod scan;
mod scratch;
mod source;
mod trial;

use std::{path::Path, process::ExitCode, time::Instant};

use clap::Parser;

use self::{
    excuses::Excuses,
    models::{Models, Verdict},
    scratch::Scratch,
    source::Mutant,
};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Weakens each atomic ordering and fence of the shipped source, one at a time in a scratch copy,
/// and fails unless a loom model notices or verify/mutants/excuses.txt says why none can.
#[derive(Parser)]
#[command(name = "verify/mutate", bin_name = "verify/mutate")]
struct Options {
    /// Takes only the mutants whose names start with one of these, such as ring/src/lane
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Names the mutants, and runs nothing
    #[arg(long)]
    list: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Tally {
    caught: usize,
    survived: usize,
    excused: usize,
    /// Excuses for mutants that were caught.
    stale: usize,
}

impl Tally {
    /// Counts a verdict, and gives the word for it.
    fn count(&mut self, caught: bool, excused: bool) -> &'static str {
        self.stale += usize::from(caught && excused);
        let (count, word) = match (caught, excused) {
            (true, false) => (&mut self.caught, "caught"),
            (true, true) => (&mut self.caught, "STALE EXCUSE"),
            (false, false) => (&mut self.survived, "SURVIVED"),
            (false, true) => (&mut self.excused, "excused"),
        };
        *count += 1;
        word
    }

    fn passes(&self) -> bool {
        self.survived == 0 && self.stale == 0
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is verify/mutants")
}

fn choose(mut mutants: Vec<Mutant>, paths: &[String]) -> Result<Vec<Mutant>> {
    let is_under =
        |mutant: &Mutant, path: &str| mutant.name.starts_with(path.trim_start_matches("./"));
    if let Some(path) = paths.iter().find(|path| !mutants.iter().any(|it| is_under(it, path))) {
        return Err(format!("there is no ordering or fence under {path:?}: see --list").into());
    }
    mutants.retain(|mutant| paths.is_empty() || paths.iter().any(|path| is_under(mutant, path)));
    Ok(mutants)
}

fn run(options: &Options) -> Result<bool> {
    let mutants = source::mutants(root())?;
    let excuses = Excuses::read(root(), &mutants)?;
    let mutants = choose(mutants, &options.paths)?;
    if options.list {
        for mutant in &mutants {
            let excused = if excuses.covers(mutant) { ", excused" } else { "" };
            println!("{}  (line {}{excused})", mutant.name, mutant.change.line);
        }
        return Ok(true);
    }

    let scratch = Scratch::of(root())?;
    let mut models = Models::pass_unmutated(&scratch, &mutants)?;
    let mut tally = Tally::default();
    for mutant in &mutants {
        let start = Instant::now();
        let verdict = scratch
            .with(mutant, || models.judge(mutant))
            .map_err(|error| format!("{}: {error}", mutant.name))?;
        let word = tally.count(matches!(verdict, Verdict::Caught { .. }), excuses.covers(mutant));
        let (line, seconds) = (mutant.change.line, start.elapsed().as_secs_f32());
        println!("{word} {}  (line {line}, {seconds:.0} s)\n    {verdict}", mutant.name);
    }
    println!("{} caught, {} survived, {} excused", tally.caught, tally.survived, tally.excused);
    Ok(tally.passes())
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survivor_or_a_needless_excuse_fails_the_run() {
        for (caught, excused) in [(true, false), (false, true), (true, true), (false, false)] {
            let mut tally = Tally::default();
            tally.count(caught, excused);
            assert_eq!(tally.passes(), caught != excused, "{tally:?}");
        }
    }

    #[test]
    fn a_path_chooses_its_own_mutants_and_must_have_some() {
        let choose = |path: &str| choose(source::mutants(root()).unwrap(), &[path.into()]);
        assert!(choose("./shm/").unwrap().iter().all(|mutant| mutant.file.starts_with("shm")));
        assert!(choose("docs").is_err());
    }
}
