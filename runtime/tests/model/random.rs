//! Random acyclic topologies, checked against a model of what each bolt must receive.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use eyewall_runtime::{status::Transport, *};
use fastrand::Rng;

use crate::support::*;

/// Its root, a number that rises with every emit, and padding.
type Probe = (u64, u64, &'static [u8]);

/// Emits on the default stream, or directly on another.
type EmitFn<'a> = dyn FnMut(Option<(Port<Probe>, TaskId)>, (u64, u64, &[u8])) + 'a;

/// By component. Each direct subscriber needs a stream to itself.
const NAMES: [&str; 7] = ["f", "b", "g", "a", "d", "c", "e"];
/// About the most tuples that one topology executes.
const BUDGET: u64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Shuffle,
    LoadAware,
    Local,
    Fields,
    PartialKey,
    All,
    Global,
    None,
    Direct,
    /// To the tasks that the root's bits name.
    Custom,
}

#[derive(Clone, Debug)]
struct Node {
    executors: usize,
    tasks: usize,
    /// Empty for a spout.
    inputs: Vec<(usize, Rule)>,
    fan_out: u64,
    keeps: bool,
    /// It fails the tuples of roots that are multiples of this, or crashes on them.
    fails_every: Option<u64>,
    crashes: bool,
}

#[derive(Debug)]
struct Shape {
    nodes: Vec<Node>,
    spouts: usize,
    roots: u64,
    largest_padding: usize,
}

#[derive(Clone, Copy)]
struct Arrival {
    node: usize,
    task: usize,
    sender: TaskId,
    root: u64,
    sequence: u64,
}

fn bits(root: u64, tasks: usize) -> impl Iterator<Item = usize> {
    (0..tasks).filter(move |bit| root >> bit & 1 == 1)
}

impl Node {
    fn random(rng: &mut Rng, sources: usize, may_crash: bool) -> Self {
        use Rule::*;
        let rules =
            [Shuffle, LoadAware, Local, Fields, PartialKey, All, Global, None, Direct, Custom];
        let inputs = (0..sources.min(2)).map(|_| (rng.usize(..sources), rules[rng.usize(..10)]));
        let inputs = inputs.collect::<BTreeMap<_, _>>().into_iter().collect();
        let tasks = rng.usize(1..=3);
        Self {
            executors: rng.usize(1..=tasks),
            tasks,
            inputs,
            fan_out: [0, 1, 1, 1, 2][rng.usize(..5)],
            keeps: rng.u8(..4) == 0,
            fails_every: rng.bool().then(|| rng.u64(5..40)),
            crashes: may_crash && rng.bool(),
        }
    }

    fn fails(&self, root: u64) -> bool {
        self.fails_every.is_some_and(|every| root % every == every - 1)
    }
}

impl Shape {
    fn random(rng: &mut Rng) -> Self {
        let (spouts, may_crash) = (rng.usize(1..=2), rng.u8(..4) == 0);
        let sources = (0..spouts + rng.usize(1..=5)).map(|id| if id < spouts { 0 } else { id });
        let nodes = sources.map(|sources| Node::random(rng, sources, may_crash)).collect();
        let largest_padding = [0, 100, 6000][rng.usize(..3)];
        let mut shape = Self { nodes, spouts, roots: 0, largest_padding };
        let mut spent = 0;
        while spent < BUDGET {
            spent += 1 + shape.copies(shape.roots).iter().sum::<u64>();
            shape.roots += 1;
        }
        shape
    }

    /// The model: how many tuples of this root's tree each node executes.
    fn copies(&self, root: u64) -> Vec<u64> {
        let mut copies: Vec<u64> = Vec::new();
        for node in &self.nodes {
            let received = node.inputs.iter().map(|&(source, rule)| {
                let emitted = match source < self.spouts {
                    true => u64::from(root as usize % self.spouts == source),
                    false => copies[source] * self.nodes[source].fan_out,
                };
                let each = match rule {
                    Rule::All => node.tasks,
                    Rule::Custom => bits(root, node.tasks).count(),
                    _ => 1,
                };
                emitted * each as u64
            });
            copies.push(received.sum());
        }
        copies
    }

    /// Makes the tuple of a root, and gives it to `emit` for each of this node's streams.
    fn emitter(&self, id: usize, task: &Context) -> impl Fn(u64, &mut EmitFn<'_>) + use<> {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        let is_direct = |other: &usize| self.nodes[*other].inputs.contains(&(id, Rule::Direct));
        let direct = (0..self.nodes.len()).filter(is_direct).map(|other| NAMES[other]);
        let direct: Vec<_> = direct.map(|name| (name, task.tasks_of(name).unwrap())).collect();
        let largest = self.largest_padding;
        move |root, emit| {
            let padding = vec![root as u8; root as usize * 997 % (largest + 1)];
            // Relaxed: only its own order matters.
            let probe = (root, SEQUENCE.fetch_add(1, Ordering::Relaxed), &padding[..]);
            emit(None, probe);
            for (name, tasks) in &direct {
                let task = tasks.start + root as TaskId % tasks.len() as TaskId;
                emit(Some((Port::new(name), task)), probe);
            }
        }
    }

    fn spout(&self, id: usize, task: &Context, outcomes: Log<Outcome>) -> ScriptedSpout<Probe> {
        let roots = (id as u64..self.roots).step_by(self.spouts);
        let mut roots = roots.skip(task.task_index()).step_by(task.task_count());
        let emitter = self.emitter(id, task);
        spout::<Probe>(move |event, out| {
            if let Event::Resolved(outcome) = event {
                outcomes.push(outcome);
                return Ok(Next::Idle);
            }
            let Some(root) = roots.next() else { return Ok(Next::Finished) };
            out.track(root, |out| {
                emitter(root, &mut |direct, probe| match direct {
                    Some((port, task)) => out.to(port).direct(task).emit(probe),
                    None => out.emit(probe),
                });
            });
            Ok(Next::Emitted)
        })
    }

    fn bolt(&self, id: usize, task: &Context, log: Log<Arrival>) -> ScriptedBolt<Probe, Probe> {
        let (node, emitter) = (self.nodes[id].clone(), self.emitter(id, task));
        let fan_out = node.fan_out;
        let (task, mut kept) = (task.task_index(), Vec::new());
        let pass_on = move |root, input: Option<Held>, out: &mut Output<Probe>| {
            for _ in 0..fan_out {
                emitter(root, &mut |direct, probe| match direct {
                    Some((port, task)) => out.to(port).anchored(&input).direct(task).emit(probe),
                    None => out.anchored(&input).emit(probe),
                });
            }
            input.into_iter().for_each(|input| input.ack(out));
        };
        bolt::<Probe, Probe>(move |call, out| {
            let Call::Execute((root, sequence, padding)) = call else {
                kept.drain(..).for_each(|(root, input)| pass_on(root, Some(input), out));
                return Ok(());
            };
            assert!(padding == vec![root as u8; padding.len()]);
            log.push(Arrival {
                node: id,
                task,
                sender: out.source().unwrap().task,
                root,
                sequence,
            });
            match node.keeps {
                true => kept.push((root, out.keep())),
                false => pass_on(root, None, out),
            }
            match node.fails(root) {
                true if node.crashes => return Err("as this test intends".into()),
                true => out.fail(),
                false => {}
            }
            Ok(())
        })
    }
}

fn grouping(rule: Rule) -> Grouping<Probe> {
    let key = |probe: &(u64, u64, &[u8])| Key::of(probe.0);
    match rule {
        Rule::Shuffle => Grouping::shuffle(),
        Rule::LoadAware => Grouping::load_aware(),
        Rule::Local => Grouping::local_or_shuffle(),
        Rule::Fields => Grouping::<Probe>::fields(key),
        Rule::PartialKey => Grouping::<Probe>::partial_key(key),
        Rule::All => Grouping::all(),
        Rule::Global => Grouping::global(),
        Rule::None => Grouping::none(),
        Rule::Direct => Grouping::direct(),
        Rule::Custom => Grouping::<Probe>::custom(|probe, targets| {
            bits(probe.0, targets.tasks()).for_each(|task| targets.add(task));
        }),
    }
}

fn run_shape(shape: &Arc<Shape>, config: Config) -> (Vec<Arrival>, Vec<Outcome>) {
    let (arrivals, outcomes) = (Log::default(), Log::default());
    let status = run(config, |topology| {
        let (mut spouts, mut bolts) = (Vec::new(), Vec::<BoltDeclarer<_>>::new());
        for (id, node) in shape.nodes.iter().enumerate() {
            let (shape, arrivals, outcomes) = (shape.clone(), arrivals.clone(), outcomes.clone());
            if node.inputs.is_empty() {
                let open = move |task: &Context| shape.spout(id, task, outcomes.clone());
                spouts.push(
                    topology.spout(NAMES[id], open).executors(node.executors).tasks(node.tasks),
                );
                continue;
            }
            let mut bolt = topology
                .bolt(NAMES[id], move |task| shape.bolt(id, task, arrivals.clone()))
                .executors(node.executors)
                .tasks(node.tasks);
            if node.crashes {
                bolt = bolt.replaceable().on_failure(OnFailure::Rebuild);
            }
            if node.keeps {
                bolt = bolt.tick(Duration::from_millis(1));
            }
            for &(source, rule) in &node.inputs {
                let port = Port::new(NAMES[id]);
                let stream = match (source.checked_sub(spouts.len()), rule) {
                    (None, Rule::Direct) => spouts[source].port(port),
                    (None, _) => spouts[source].stream(),
                    (Some(source), Rule::Direct) => bolts[source].port(port),
                    (Some(source), _) => bolts[source].stream(),
                };
                bolt = bolt.subscribe(&stream, grouping(rule));
            }
            bolts.push(bolt);
        }
    });
    status.unwrap();
    (arrivals.all(), outcomes.sorted_by(|(root, _)| *root))
}

fn random_config(rng: &mut Rng) -> Config {
    let transport = [Transport::Ring, Transport::Shm, Transport::Tcp][rng.usize(..3)];
    let workers = if transport == Transport::Ring { 1 } else { rng.usize(2..=4) };
    over(transport)
        .set("topology.workers", workers)
        .set("topology.executor.send.buffer.size", 1 << rng.u32(..14))
        .set("topology.executor.receive.buffer.size", 1 << rng.u32(..14))
        .set("topology.receiver.buffer.size", 1 << rng.u32(..4))
        .set("topology.transfer.buffer.size", rng.u32(1..8))
        .set("topology.max.spout.pending", [8, 100, 100_000][rng.usize(..3)])
        .set("topology.enable.message.timeouts", rng.bool())
        .set("topology.message.timeout.secs", 600)
}

fn check(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (shape, config) = (Arc::new(Shape::random(rng)), random_config(rng));
    println!("seed {seed}");
    let (arrivals, outcomes) = run_shape(&shape, config);

    let mut copies = vec![vec![0; shape.nodes.len()]; shape.roots as usize];
    let mut last = HashMap::new();
    for Arrival { node, task, sender, root, sequence } in arrivals {
        copies[root as usize][node] += 1;
        assert!(last.insert((sender, node, task), sequence) < Some(sequence), "order: {shape:?}");
    }
    assert!(outcomes.iter().map(|(root, _)| *root).eq(0..shape.roots), "outcomes: {shape:?}");

    // A crash takes other roots with it, but can never make one look complete.
    let crashes = shape.nodes[shape.spouts..].iter().any(|node| node.crashes);
    for ((root, failure), copies) in outcomes.into_iter().zip(copies) {
        let expected = shape.copies(root);
        let doomed = shape.nodes.iter().zip(&expected).any(|(node, &n)| n > 0 && node.fails(root));
        if crashes && failure.is_some() {
            assert!(copies.iter().zip(&expected).all(|(a, b)| a <= b), "root {root}: {shape:?}");
        } else {
            let outcome = doomed.then_some(Failure::Failed);
            assert_eq!((copies, failure), (expected, outcome), "root {root}: {shape:?}");
        }
    }
}

/// `EYEWALL_SEEDS=100..5000` tries others.
#[test]
fn random_topologies_deliver_in_order_with_one_outcome_for_each_root() {
    let seeds = std::env::var("EYEWALL_SEEDS").unwrap_or_else(|_| "0..64".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check);
}
