//! The runtime against a plain loop, crossbeam channels and timely, and against itself.
//!
//! Each of our runs is a supervisor process with worker processes, as a user's would be.

mod channels;
mod footprint;
mod latency;
mod text;
mod timely;
mod trial;
mod tuples;
mod words;

use self::{
    text::Text,
    trial::{Series, Trial},
};
use crate::{
    Options, Result, Suite,
    report::{
        Report,
        Target::{self, AtLeast, AtMost},
    },
};

pub const SUITE: Suite = Suite { name: "runtime", run, child: Some(child) };

/// How many words a run of ours counts. Slower peers get fewer.
const WORDS: u64 = 20_000_000;
const RATE: &str = "M words/s";

fn child(arguments: &[String]) -> Result {
    let trial = Trial::parse(arguments)?;
    match trial.name() {
        "words" => words::child(&trial),
        "tuples" => tuples::child(&trial),
        "latency" => latency::child(&trial),
        "idle" => footprint::idle(&trial),
        "all-to-all" => footprint::all_to_all(&trial),
        other => Err(format!("no trial is named {other:?}").into()),
    }
}

fn run(options: &Options, report: &mut Report) -> Result {
    let folder = tempfile::tempdir()?;
    let text = Text::load_or_generate(options.text.as_deref(), folder.path())?;
    word_count(&text, report)?;
    bare_tuples(report)?;
    latencies(&text, report)?;
    footprints(&text, report)
}

fn word_count(text: &Text, report: &mut Report) -> Result {
    let plain = words::trial(text, WORDS);
    let one_worker = &mut || words::rate(text, &plain);
    report.compare(
        "word count, one worker",
        RATE,
        one_worker,
        &mut [
            ("one loop, no messaging", AtLeast(0.8), &mut || words::one_loop(text, WORDS)),
            ("crossbeam channels", AtLeast(6.0), &mut || channels::word_count(text, WORDS / 8)),
            ("timely, Vec<String>", AtLeast(3.0), &mut || timely::strings(text, WORDS / 4)),
            ("timely, inline strings", AtLeast(1.0), &mut || timely::inline(text, WORDS / 2)),
            ("timely, flat batches", AtLeast(1.0), &mut || timely::flat(text, WORDS)),
        ],
    )?;

    let workers =
        |transport| plain.with("topology.workers", 2).with("topology.transport", transport);
    for (workload, trial, target) in [
        ("word count, acks", plain.with("acks", 1), 0.6),
        ("word count, two workers, shm", workers("shm"), 0.85),
        ("word count, two workers, TCP", workers("tcp"), 0.6),
        ("word count, pinned to one core", plain.with("cores", 1), 0.45),
        ("word count, ten times the executors", plain.with("scale", 10), 0.5),
        ("word count, status read every 10 ms", plain.with("watch", 1), 0.97),
    ] {
        let peers: &mut [(_, _, &mut dyn FnMut() -> _)] =
            &mut [("ours, one worker", AtLeast(target), one_worker)];
        report.compare(workload, RATE, &mut || words::rate(text, &trial), peers)?;
    }

    let rebalanced = plain.with("rebalance", 1);
    let pause = &mut || Ok(words::run(text, &rebalanced)?.get("pause")? * 1e3);
    budget(report, "word count, pause of a rebalance", "ms", pause, 50.0)
}

fn bare_tuples(report: &mut Report) -> Result {
    let (unit, untracked) = ("M tuples/s", &mut || tuples::rate(false));
    let lane = ("our bare lane", AtLeast(0.6), &mut tuples::bare_lane as _);
    report.compare("100-byte tuples", unit, untracked, &mut [lane])?;
    let without = ("ours, no acks", AtLeast(0.3), untracked as _);
    report.compare("100-byte tuples, acks", unit, &mut || tuples::rate(true), &mut [without])
}

fn latencies(text: &Text, report: &mut Report) -> Result {
    for rate in [10_000, 100_000] {
        let ours = Trial::new("latency").with("text", text.path.display()).with("rate", rate);
        let (mut theirs, mut ours) = (Series::new(ours.with("channels", 1)), Series::new(ours));
        for (figure, unit, target) in [
            ("p50", "µs", Target::None),
            ("p99", "µs", AtMost(1.0)),
            ("p99.9", "µs", Target::None),
            ("CPU", "% of a core", Target::None),
        ] {
            report.compare(
                &format!("latency at {rate} lines/s, {figure}"),
                unit,
                &mut ours.figures(figure),
                &mut [("crossbeam channels", target, &mut theirs.figures(figure))],
            )?;
        }
    }
    Ok(())
}

fn footprints(text: &Text, report: &mut Report) -> Result {
    let peak = |words| {
        let trial = words::trial(text, words).with("from-file", 1).with("topology.workers", 2);
        move || words::run(text, &trial)?.get("peak")
    };
    budget(report, "memory of a worker, word count", "MiB", &mut peak(WORDS / 10), 32.0)?;
    let shorter = ("a tenth of the input", AtMost(1.1), &mut peak(WORDS / 10) as _);
    report.compare("memory, ten times the input", "MiB", &mut peak(WORDS), &mut [shorter])?;

    let idle = &mut || Trial::new("idle").run()?.get("CPU");
    budget(report, "200 idle executors", "% of a core", idle, 1.0)?;
    let all_to_all = &mut || Trial::new("all-to-all").run()?.get("peak");
    budget(report, "memory, 64 by 64 with 1024 open files", "MiB", all_to_all, 256.0)
}

/// A row whose target is a stated amount rather than a peer.
fn budget(
    report: &mut Report,
    workload: &str,
    unit: &str,
    ours: &mut dyn FnMut() -> Result<f64>,
    amount: f64,
) -> Result {
    report.compare(workload, unit, ours, &mut [("the budget", AtMost(1.0), &mut || Ok(amount))])
}
