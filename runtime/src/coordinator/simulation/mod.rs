//! A seeded simulation of a whole cluster.
//!
//! The real coordinator and followers run against model workers, links and a disk. A seed fixes the
//! topology, the order of all events, and a script of requests and faults. `observer`, `oracle` and
//! `checkpoints` have the checks.
//!
//! `EYEWALL_SEEDS=17..18` replays one seed and prints every event, and a wider range searches.

mod checkpoints;
mod log;
mod observer;
mod operator;
mod oracle;
mod parts;
mod scenario;
mod script;
mod worker;
mod world;

use std::{
    collections::BTreeSet,
    env,
    ops::Range,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use self::{
    observer::Summary,
    operator::play,
    script::{Fault, Stage},
    world::{Regression, World},
};
use crate::executor::panic_message;

const SEEDS: Range<u64> = 0..10_000;

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var("EYEWALL_SEEDS") else { return SEEDS };
    let (start, end) = text.split_once("..").expect("EYEWALL_SEEDS is a range");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Returns the promise that the seed breaks, if any.
fn simulate(seed: u64, regression: Option<Regression>) -> Result<Summary, String> {
    let summary = catch_unwind(|| play(&mut World::new(seed, regression, false)));
    summary.map_err(|panic| panic_message(&*panic)).flatten()
}

/// Returns the first violation among the seeds, with a mended fault put back.
fn first_violation(regression: Regression) -> String {
    let violation =
        SEEDS.into_iter().find_map(|seed| Some((seed, simulate(seed, Some(regression)).err()?)));
    let (seed, violation) = violation.expect("no seed found the fault");
    println!("seed {seed}: {violation}");
    assert_eq!(simulate(seed, Some(regression)).err(), Some(violation.clone()), "it must replay");
    assert_eq!(simulate(seed, None).err(), None, "the seed must pass with the mend");
    violation
}

#[test]
fn every_run_ends_and_keeps_its_promises_under_any_faults() {
    let seeds = chosen_seeds();
    if seeds.end == seeds.start + 1 {
        let mut world = World::new(seeds.start, None, true);
        let result = play(&mut world);
        println!("{}", world.log().join("\n"));
        result.unwrap();
        return;
    }

    let next_seed = AtomicU64::new(seeds.start);
    let run_seeds = || {
        let mut total = Summary::default();
        // Relaxed: the counter only deals the seeds out.
        while let seed = next_seed.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            match simulate(seed, None) {
                Ok(summary) => total.add(summary),
                Err(violation) => {
                    panic!("{violation}; replay it with EYEWALL_SEEDS={seed}..{}", seed + 1)
                }
            }
        }
        total
    };
    let mut total = Summary::default();
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(run_seeds)).collect();
        for thread in threads {
            total.add(thread.join().unwrap());
        }
    });
    println!("seeds {seeds:?} took {} steps, and ended so: {:?}", total.steps, total.endings);

    if seeds == SEEDS {
        let endings: BTreeSet<_> = total.endings.into_keys().collect();
        assert_eq!(endings, ["failed", "finished", "left", "lost", "stopped", "timed out"].into());
        for fault in Fault::ALL {
            for stage in Stage::ALL {
                assert!(total.faults.contains(&(fault, stage)), "no {fault:?} during {stage:?}");
            }
        }
    }
}

#[test]
fn a_seed_gives_the_same_events_every_time() {
    for seed in 0..5 {
        let logs = [(); 2].map(|()| {
            let mut world = World::new(seed, None, true);
            play(&mut world).unwrap();
            world.log().to_vec()
        });
        assert!(logs[0].len() > 10 && logs[0] == logs[1], "seed {seed}");
    }
}

#[test]
fn the_simulation_finds_a_stop_that_stores_state_after_a_loss() {
    let violation = first_violation(Regression::StoresDespiteLoss);
    assert!(violation.starts_with("the saved state was changed after a loss"), "{violation}");
}

#[test]
fn the_simulation_finds_the_hang_of_a_leader_that_restarts_while_tasks_close() {
    assert_eq!(first_violation(Regression::ForgetsClosing), "the run did not end");
}
