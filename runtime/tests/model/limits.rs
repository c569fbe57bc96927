//! Each stated limit: it holds to the last unit, and one more is refused.

use eyewall_runtime::{limits::*, status::Transport, *};

use crate::{
    building::{idle, refusal},
    support::*,
};

/// Tries `limit`, which must work, and one more, whose error must state the limit.
#[track_caller]
fn holds<T, E: ToString>(limit: usize, attempt: impl Fn(usize) -> Result<T, E>) {
    assert_eq!(attempt(limit).err().map(|error| error.to_string()), None);
    let error = attempt(limit + 1).err().expect("it is refused").to_string();
    assert!(error.contains(&limit.to_string()), "{error}");
}

fn builds(declare: impl FnOnce(&mut TopologyBuilder, &Stream<u64>)) -> Result<(), String> {
    refusal(declare).map_or(Ok(()), Err)
}

/// Builds and runs a topology whose spout `in` emits `count` tracked numbers.
fn runs(
    config: Config,
    count: u64,
    declare: impl FnOnce(&mut TopologyBuilder, SpoutDeclarer<ScriptedSpout<u64>>),
) -> Result<status::Status> {
    let mut topology = Topology::builder("test");
    let input = topology.spout("in", Numbers::new(0..count).tracked(&Log::default()).open());
    declare(&mut topology, input);
    let status = finish(topology.build()?.start_local(config)?)?;
    assert_eq!(status.counts("in").acked, count);
    Ok(status)
}

#[test]
fn names() {
    holds(NAME_BYTES, |len| builds(|t, input| drop(t.bolt(&"n".repeat(len), idle).shuffle(input))));
    for name in ["", "two\nlines"] {
        assert!(builds(|topology, input| drop(topology.bolt(name, idle).shuffle(input))).is_err());
    }
}

#[test]
fn components() {
    holds(COMPONENTS, |count| {
        builds(|topology, input| {
            let link = |last, n: usize| topology.bolt(&n.to_string(), idle).shuffle(&last).stream();
            (1..count).fold(input.clone(), link);
        })
    });
}

#[test]
fn inputs() {
    holds(INPUTS, |count| -> Result {
        let status = runs(Config::new(), 10, |topology, input| {
            (0..count).fold(topology.bolt("b", idle), |bolt, _| bolt.shuffle(&input.stream()));
        });
        assert_eq!(status?.counts("b").executed, 10 * count as u64);
        Ok(())
    });
}

#[test]
fn tasks_of_one_component() {
    holds(TASKS_PER_COMPONENT, |count| -> Result {
        let status = runs(Config::new(), count as u64, |topology, input| {
            let checked = topology.bolt("to", |task| {
                let index = task.task_index() as u64;
                each(move |n, out| {
                    assert_eq!((n, n + 1), (index, out.source().unwrap().task.into()))
                })
            });
            let own = Grouping::custom(|&n: &u64, targets: &mut Targets| targets.add(n as usize));
            checked.tasks(count).subscribe(&input.tasks(count).stream(), own);
        });
        status.map(drop)
    });
}

#[test]
fn tasks() {
    // The spout's name comes last, so that its roots carry the highest task id.
    holds(TASKS, |count| {
        runs(Config::new(), 10, |topology, input| {
            for first in (1..count).step_by(TASKS_PER_COMPONENT) {
                let tasks = TASKS_PER_COMPONENT.min(count - first);
                topology.bolt(&first.to_string(), idle).tasks(tasks).shuffle(&input.stream());
            }
        })
    });
}

#[test]
#[ignore = "starts 4,096 threads"]
fn executors() {
    holds(EXECUTORS, |count| {
        runs(Config::new(), 10, |topology, input| {
            topology.bolt("b", idle).executors(count - 1).shuffle(&input.stream());
        })
    });
}

#[test]
fn lanes() {
    holds(LANES, |count| {
        runs(Config::new().set("topology.acker.executors", 0), 1000, |topology, input| {
            let input = input.executors(256).stream();
            topology.bolt("b", idle).executors(256).shuffle(&input);
            for _ in 256 * 256..count {
                let other = topology.spout("other", Numbers::new(0..0).open()).stream();
                topology.bolt("one more", idle).shuffle(&other);
            }
        })
    });
}

#[test]
#[ignore = "starts 256 processes"]
fn workers() {
    let topology = build(|topology| {
        let numbers = topology.spout("in", Numbers::new(0..1000).open()).stream();
        topology.bolt("b", idle).executors(WORKERS).shuffle(&numbers);
    });
    holds(WORKERS, |count| {
        finish(testing::start_workers(&topology, Config::new().set("topology.workers", count))?)
    });
}

/// The half of those three tests that costs nothing.
#[test]
fn too_many_executors_lanes_or_workers_are_refused() {
    let error = |workers: usize, spouts, bolts| {
        let status = runs(Config::new().set("topology.workers", workers), 0, |topology, input| {
            topology.bolt("b", idle).executors(bolts).shuffle(&input.executors(spouts).stream());
        });
        status.unwrap_err().to_string()
    };
    assert!(error(1, 1, EXECUTORS).ends_with("4097 executors; the limit is 4096"));
    assert!(error(1, 128, 257).ends_with("65792 lanes; the limit is 65536"));
    assert!(error(WORKERS + 1, 1, 1).ends_with("from 1 to 256"));
}

fn sends(config: &Config, size: usize) -> Result {
    let status = run(config.clone(), |topology| {
        let large = topology.spout("large", move |_| {
            let mut bytes = Some(vec![7; size]);
            spout::<[u8]>(move |_, out| {
                bytes.take().into_iter().for_each(|bytes| out.emit_tracked(0, &bytes));
                Ok(Next::Finished)
            })
        });
        let check = topology.bolt("check", move |_| {
            bolt::<[u8], ()>(move |call, _| {
                assert!(!matches!(call, Call::Execute(bytes) if bytes != vec![7; size]));
                Ok(())
            })
        });
        check.shuffle(&large.stream());
    })?;
    assert_eq!((status.counts("check").executed, status.counts("large").acked), (1, 1));
    Ok(())
}

#[test]
fn tuple_bytes() {
    let patient = over(Transport::Tcp).set("topology.message.timeout.secs", 600);
    holds(64 << 20, |size| sends(&patient, size));
    on_each_transport(|config| {
        holds(10_000, |size| sends(&config.clone().set("topology.max.tuple.bytes", 10_000), size));
    });
}

#[test]
fn serde_depth() {
    #[derive(serde::Serialize, serde::Deserialize)]
    enum Chain {
        End,
        Link(Box<Chain>),
    }

    let links = |depth| [b"\x81\xa4Link".repeat(depth), b"\xa3End".into()].concat();
    let lists = |depth| [vec![0x91; depth], vec![0]].concat();
    holds(128, |depth| tuple::Serde::<Chain>::read(&links(depth)));
    holds(128, |depth| tuple::Serde::<serde_json::Value>::read(&lists(depth)));
    assert!(tuple::Serde::<Chain>::read(&links(1 << 20)).is_err());
}

fn saves(size: usize) -> Result {
    struct Hoard(usize, Log<usize>);

    impl Spout for Hoard {
        type Out = ();
        type Id = ();

        fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
            Ok(if self.1.count() == 0 { Next::Idle } else { Next::Finished })
        }

        fn save(&self) -> Result<Option<Vec<u8>>> {
            Ok(Some(vec![0; self.0]))
        }

        fn restore(&mut self, state: &[u8]) -> Result {
            self.1.push(state.len());
            Ok(())
        }
    }

    let (folder, restored) = (tempfile::tempdir()?, Log::default());
    let (config, log) = (Config::new().set("topology.state.dir", folder.path()), restored.clone());
    let config = config.set("topology.stop.timeout.secs", 600);
    let topology = build(|topology| drop(topology.spout("s", move |_| Hoard(size, log.clone()))));
    topology.start_local(config.clone())?.stop()?;
    topology.run_local(config)?;
    assert_eq!(restored.all(), [size]);
    Ok(())
}

#[test]
#[ignore = "writes 1 GiB"]
fn state_bytes() {
    holds(STATE_BYTES, saves);
}

#[test]
fn too_much_state_is_refused() {
    let error = saves(STATE_BYTES + 1).unwrap_err().to_string();
    assert!(error.contains("over the limit of 1073741824"), "{error}");
}

#[test]
fn configuration_bytes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    holds(CONFIG_BYTES, |size| {
        std::fs::write(&file, format!("a: {}", "x".repeat(size - 3))).unwrap();
        Config::load(&file)
    });
}

#[test]
fn configuration_depth() {
    let nested = |depth: usize| "[".repeat(depth - 1) + &"]".repeat(depth - 1);
    holds(CONFIG_DEPTH, |depth| Config::from_yaml(&format!("a: {}", nested(depth))));
    holds(CONFIG_DEPTH, |depth| Config::new().assign(&format!("a={}", nested(depth))));
    holds(CONFIG_DEPTH, |depth| {
        Config::from_yaml(&format!("a: &a {}\nb: [*a]", nested(depth - 1)))
    });
    assert!(Config::from_yaml(&format!("a: {}", nested(400_000))).is_err());
    assert!(Config::from_yaml(&format!("a:\n{}", "- ".repeat(400_000))).is_err());
}

#[test]
fn configuration_aliases() {
    // A copy costs its text and one byte more.
    holds(CONFIG_ALIAS_BYTES, |size| {
        let copies = "*k,".repeat(size / 1024) + &"*n,".repeat(size % 1024);
        Config::from_yaml(&format!("k: &k {}\nn: &n ~\nall: [{copies}]", "x".repeat(1023)))
    });
    let level = |n: usize| format!("l{0}: &l{0} [{1}]\n", n + 1, format!("*l{n},").repeat(10));
    let laughs = format!("l0: &l0 ha\n{}", (0..12).map(level).collect::<String>());
    assert!(Config::from_yaml(&laughs).unwrap_err().to_string().contains("aliases expand"));
}
