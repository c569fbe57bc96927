//! The runtime against a plain loop, crossbeam channels and timely, and against itself.
//!
//! Spouts and bolts are written as a user would write them, with no `#[inline]` hints.

mod chain;
mod channels;
mod checkpoints;
mod footprint;
mod hops;
mod latency;
mod pystorm;
mod text;
mod timely;
mod trial;
mod tuples;
mod words;

use self::{text::Text, trial::Trial};
use crate::{
    Options, Result, Suite,
    report::{
        Report, Subject,
        Target::{self, AtLeast, AtMost},
    },
};

pub const SUITE: Suite = Suite { name: "runtime", run, child: Some(child) };

/// How many words one run counts. Slower peers get fewer, so that their runs are as short.
const WORDS: u64 = 3_000_000;
/// How many words a run counts that has to last, for a rebalance or to show a leak.
const MANY_WORDS: u64 = 20_000_000;
/// How many words a run counts that has to span checkpoints.
const SECONDS_OF_WORDS: u64 = 100_000_000;

const WORD_RATE: &str = "M words/s";
const CPU: &str = "% of a core";
const CROSSBEAM: &str = "crossbeam channels";
const ONE_LOOP: &str = "one loop, no messaging";

fn child(arguments: &[String]) -> Result {
    let trial = Trial::parse(arguments)?;
    match trial.name() {
        "words" => words::child(&trial),
        "tuples" => tuples::child(&trial),
        "hops" => hops::child(&trial),
        "chain" => chain::child(&trial),
        "latency" => latency::child(&trial),
        "exactly-once" => checkpoints::word_count(&trial),
        "large-state" => checkpoints::large_state(&trial),
        "idle" => footprint::idle(&trial),
        "all-to-all" => footprint::all_to_all(&trial),
        other => Err(format!("no trial is named {other:?}").into()),
    }
}

fn run(options: &Options, report: &mut Report) -> Result {
    let directory = tempfile::tempdir()?;
    let text = Text::load_or_generate(options.text.as_deref(), directory.path())?;
    word_count(&text, report)?;
    word_count_variants(&text, report)?;
    bare_tuples(report)?;
    same_thread_hop(report)?;
    shell_bolt(report)?;
    light_load(report)?;
    word_count_latency(&text, report)?;
    checkpoint_costs(&text, report)?;
    footprints(&text, report)
}

/// Returns `trial` with the executors of each worker on one thread for each of its cores.
fn on_shared_threads(trial: &Trial) -> Trial {
    trial.with("topology.worker.threads", "auto")
}

fn word_count(text: &Text, report: &mut Report) -> Result {
    let usual = on_shared_threads(&words::trial(text, WORDS));
    report.compare(
        "word count, shared threads",
        WORD_RATE,
        &mut || words::rate(text, &usual),
        &mut [
            (ONE_LOOP, AtLeast(0.8), &mut || words::one_loop(text, WORDS)),
            (CROSSBEAM, AtLeast(6.0), &mut || channels::word_count(text, WORDS / 8)),
            ("timely, Vec<String>", AtLeast(3.0), &mut || timely::strings(text, WORDS / 3)),
            ("timely, inline strings", AtLeast(1.0), &mut || timely::inline(text, WORDS / 2)),
            ("timely, flat batches", AtLeast(1.0), &mut || timely::flat(text, WORDS)),
        ],
    )?;

    let combining = usual.with("combine", true);
    report.compare(
        "word count, shared threads, combining",
        WORD_RATE,
        &mut || words::rate(text, &combining),
        &mut [(ONE_LOOP, AtLeast(1.5), &mut || words::one_loop(text, WORDS))],
    )?;

    let own_threads = words::trial(text, WORDS);
    report.compare(
        "word count, a thread for each executor",
        WORD_RATE,
        &mut || words::rate(text, &own_threads),
        &mut [(ONE_LOOP, AtLeast(0.7), &mut || words::one_loop(text, WORDS))],
    )
}

/// Measures what one change to the word count on shared threads costs.
fn word_count_variants(text: &Text, report: &mut Report) -> Result {
    let usual = on_shared_threads(&words::trial(text, WORDS));
    let two_workers = usual.with("topology.workers", 2);
    for (workload, trial, target) in [
        ("word count, acks", usual.with("acks", true), 0.6),
        ("word count, two workers, shm", two_workers.with("topology.transport", "shm"), 0.9),
        ("word count, two workers, TCP", two_workers.with("topology.transport", "tcp"), 0.7),
        ("word count, pinned to one core", usual.with("one-core", true), 0.45),
        ("word count, ten times the executors", usual.with("executors", 20), 0.8),
        ("word count, status read every 10 ms", usual.with("watch", true), 0.97),
    ] {
        report.compare(
            workload,
            WORD_RATE,
            &mut || words::rate(text, &trial),
            &mut [("ours, one worker", AtLeast(target), &mut || words::rate(text, &usual))],
        )?;
    }

    let rebalanced = usual.with("words", MANY_WORDS).with("rebalance", true);
    let pause = &mut || Ok(words::run(text, &rebalanced)?.get("pause")? * 1e3);
    report.budget("word count, pause of a rebalance", "ms", pause, 50.0)
}

fn bare_tuples(report: &mut Report) -> Result {
    let unit = "M tuples/s";
    report.compare(
        "100-byte tuples",
        unit,
        &mut || tuples::rate(false),
        &mut [("our bare lane", AtLeast(0.6), &mut tuples::bare_lane)],
    )?;
    report.compare(
        "100-byte tuples, acks",
        unit,
        &mut || tuples::rate(true),
        &mut [("ours, no acks", AtLeast(0.4), &mut || tuples::rate(false))],
    )
}

fn same_thread_hop(report: &mut Report) -> Result {
    report.compare(
        "a tuple to a task on the same thread",
        "ns",
        &mut hops::tuples,
        &mut [("a call through a trait object", AtMost(2.0), &mut hops::calls)],
    )
}

fn shell_bolt(report: &mut Report) -> Result {
    report.compare(
        "a pystorm bolt, acks",
        "k tuples/s",
        &mut pystorm::in_topology,
        &mut [("the same script, reading a file", AtLeast(0.9), &mut pystorm::from_file)],
    )
}

fn light_load(report: &mut Report) -> Result {
    let shared = on_shared_threads(&chain::trial(10_000));
    let workload = "three bolts at 10,000 tuples/s, shared threads";
    chain_beside_crossbeam(report, workload, &shared, AtMost(0.1), AtMost(0.4))?;

    let slow = chain::trial(1000);
    let workload = "three bolts at 1,000 tuples/s, a thread for each executor";
    chain_beside_crossbeam(report, workload, &slow, Target::None, AtMost(1.1))?;

    let over_tcp = slow.with("topology.workers", 3).with("topology.transport", "tcp");
    let workload = "three bolts at 1,000 tuples/s, three workers over TCP, CPU";
    report.compare_figures(
        &[Subject { workload, unit: CPU, target: AtMost(2.0) }],
        || chain::run(&over_tcp, &["CPU"]),
        "ours, one worker",
        || chain::run(&slow, &["CPU"]),
    )
}

fn chain_beside_crossbeam(
    report: &mut Report,
    workload: &str,
    ours: &Trial,
    latency_target: Target,
    cpu_target: Target,
) -> Result {
    let theirs = ours.with("crossbeam", true);
    report.compare_figures(
        &[
            Subject { workload: &format!("{workload}, p50"), unit: "µs", target: latency_target },
            Subject { workload: &format!("{workload}, CPU"), unit: CPU, target: cpu_target },
        ],
        || chain::run(ours, &["p50", "CPU"]),
        CROSSBEAM,
        || chain::run(&theirs, &["p50", "CPU"]),
    )
}

fn word_count_latency(text: &Text, report: &mut Report) -> Result {
    let names = ["p50", "p99", "p99.9", "CPU"];
    for rate in [10_000, 100_000] {
        let ours = Trial::new("latency").with("text", text.path.display()).with("rate", rate);
        let theirs = ours.with("crossbeam", true);
        let [p50, p99, p999, cpu] = names.map(|name| format!("latency at {rate} lines/s, {name}"));
        report.compare_figures(
            &[
                Subject { workload: &p50, unit: "µs", target: Target::None },
                Subject { workload: &p99, unit: "µs", target: AtMost(1.0) },
                Subject { workload: &p999, unit: "µs", target: Target::None },
                Subject { workload: &cpu, unit: CPU, target: Target::None },
            ],
            || ours.run()?.get_each(&names),
            CROSSBEAM,
            || theirs.run()?.get_each(&names),
        )?;
    }
    Ok(())
}

fn checkpoint_costs(text: &Text, report: &mut Report) -> Result {
    let usual = on_shared_threads(&words::trial(text, SECONDS_OF_WORDS));
    let exactly_once = usual.named("exactly-once");
    report.compare(
        "word count, checkpoints each second",
        WORD_RATE,
        &mut || words::rate(text, &exactly_once),
        &mut [
            ("ours, the same program without checkpoints", AtLeast(0.95), &mut || {
                words::rate(text, &exactly_once.with("topology.guarantee", "at-least-once"))
            }),
            ("ours, a plain map in place of keyed state", Target::None, &mut || {
                words::rate(text, &usual)
            }),
        ],
    )?;

    let killed =
        exactly_once.with("words", MANY_WORDS / 2).with("topology.workers", 3).with("kill", true);
    for transport in ["shm", "TCP"] {
        let trial = killed.with("topology.transport", transport);
        let workload =
            format!("checkpoints, from a kill until words flow, three workers, {transport}");
        report.budget(&workload, "ms", &mut || words::run(text, &trial)?.get("recovery"), 500.0)?;
    }

    let large = Trial::new("large-state").with("keys", 10_000_000);
    let name = |figure| format!("checkpoints of ten million keys, {figure}");
    report.budget(&name("longest pause"), "ms", &mut || large.run()?.get("pause"), 100.0)?;
    let restored = large.with("restore", true);
    let excess = &mut || restored.run()?.get("excess");
    report.budget(&name("peak memory over the state's"), "times", excess, 2.0)?;
    let figures = ["checkpoint", "restore", "peak"];
    report.compare_figures(
        &[
            Subject { workload: &name("time to take one"), unit: "ms", target: AtMost(12.0) },
            Subject { workload: &name("time to restore one"), unit: "ms", target: AtMost(12.0) },
            Subject { workload: &name("peak memory"), unit: "MiB", target: AtMost(12.0) },
        ],
        || restored.run()?.get_each(&figures),
        "ours, one million keys",
        || restored.with("keys", 1_000_000).run()?.get_each(&figures),
    )
}

fn footprints(text: &Text, report: &mut Report) -> Result {
    let short = words::trial(text, MANY_WORDS / 10).with("from-file", true);
    let own_threads = short.with("topology.workers", 2);
    let shared = on_shared_threads(&own_threads);
    let peak = |trial: &Trial| words::run(text, trial)?.get("peak");
    for (workload, trial) in [
        ("memory of a worker, word count, a thread for each executor", &own_threads),
        ("memory of a worker, word count, shared threads", &shared),
        ("memory of a worker, word count, combining", &shared.with("combine", true)),
    ] {
        report.budget(workload, "MiB", &mut || peak(trial), 32.0)?;
    }
    let long = shared.with("words", MANY_WORDS);
    report.compare(
        "memory, ten times the input",
        "MiB",
        &mut || peak(&long),
        &mut [("ours, a tenth of the input", AtMost(1.1), &mut || peak(&shared))],
    )?;

    let idle = &mut || Trial::new("idle").run()?.get("CPU");
    report.budget("200 idle executors", CPU, idle, 1.0)?;
    let all_to_all = &mut || Trial::new("all-to-all").run()?.get("peak");
    report.budget("memory, 64 by 64 with 1024 open files", "MiB", all_to_all, 256.0)
}
