//! What the configuration makes of any bytes, as far as the plan of a topology.

use std::sync::LazyLock;

use crate::{
    Bolt, Config, Next, Output, Result, Spout, SpoutOutput, Topology, Value,
    config::keys,
    limits,
    plan::{Placement, Plan, Settings},
    protocol,
};

/// Files and arguments that are right, and between them use every key.
pub fn samples() -> Vec<Vec<u8>> {
    let texts = [
        "# two\ntopology:\n  workers: 2\n  transport: tcp\nsupervisor.slots.ports:\n- 6700\n- 0\n",
        "---\nbase: &b {a: [1, ~, 'x'], \"c\": &c !!str d}\n<<: *b\n? e\n: |\n  text\nf: [*c, *b]\n...\n",
        "supervisor.host.name: a\ntopology.hosts: [{name: a, address: 'a:1', slots: [1, 2]}, {name: b, address: 'b:1'}]",
        "topology.metrics.address: localhost:1\r\ntopology.wait.strategy: Spin\r\nnimbus.seeds: >-\r\n  Zoë\r\n",
        "a: &a {x: 1, x: 0x2}\nb: [\n'c\nd',\n{<<: [*a, *a]}\n]\na: 1\n",
        "supervisor.slots.ports=[6700, 6701]",
        "names={a: \"\\u00eb\", b: &x [c], d: *x}",
    ];
    let word = |key| match key {
        keys::INSECURE | keys::TIMEOUTS_ENABLED | keys::OWN_THREADS => "yes",
        keys::SUBPROCESS_ACKS_UNTRACKED => "no",
        keys::PIN_THREADS => "yes\ntopology.worker.threads: auto",
        keys::TRANSPORT => "shm",
        keys::WAIT => "sleep",
        keys::HOSTS => "~",
        keys::GUARANTEE => "exactly-once\ntopology.state.dir: state",
        keys::ON_LOSS => "end",
        keys::ON_SIGTERM => "leave",
        _ => "1",
    };
    let keys = keys::ours().map(|key| format!("{key}: {}\n", word(key)).into_bytes());
    let wide = "\u{feff}a: 𝄞\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.map(Vec::from).into_iter().chain(keys).chain([wide]).collect()
}

/// Reads the bytes as a file, and as a `key=value`.
pub fn read(bytes: &[u8]) -> bool {
    let file = Config::read_file("storm.yaml".into(), Ok(bytes));
    let argument = str::from_utf8(bytes).ok().map(|text| Config::new().assign(text));
    let accepted = [file].into_iter().chain(argument).flatten();
    accepted.map(|config| check(&config, bytes.len())).filter(|&planned| planned).count() > 0
}

fn check(config: &Config, len: usize) -> bool {
    let mut size = 0;
    for (key, entry) in &config.entries {
        assert_eq!(config.find(key).map(|(_, value)| value), Some(&entry.value));
        size += measure(&entry.value, 1);
    }
    // Decoding can turn two bytes into three, so twice the input's length is a safe bound.
    assert!(size <= 2 * len + limits::CONFIG_ALIAS_BYTES);

    // Each worker gets a copy in this way.
    let mut frame = Vec::new();
    protocol::send(&mut frame, config).unwrap();
    let copy: Config = protocol::receive(&frame[..]).unwrap();
    assert!(entries(&copy).eq(entries(config)));

    let graph = &TOPOLOGY.graph;
    let Ok(settings) = Settings::new(graph, config) else { return false };
    assert!(settings.notices(graph).iter().all(|notice| !notice.contains('\n')));
    assert!((1..=settings.hosts.most_workers()).contains(&settings.workers));
    assert!(!settings.hosts.ports_of(settings.workers - 1).is_empty());
    let plan = Plan::new(graph, &settings, Placement::new(graph, &settings)).unwrap();
    for lane in plan.lanes {
        assert!(lane.capacity.is_power_of_two() && (4 << 10..=1 << 30).contains(&lane.capacity));
    }
    true
}

fn entries(config: &Config) -> impl Iterator<Item = (&String, &Value)> {
    config.entries.iter().map(|(key, entry)| (key, &entry.value))
}

/// The values and the bytes of text in `value`, which lies inside `depth` lists and maps.
fn measure(value: &Value, depth: usize) -> usize {
    assert!(depth <= limits::CONFIG_DEPTH);
    1 + match value {
        Value::Null => 0,
        Value::Text(text) => text.len(),
        Value::List(items) => items.iter().map(|item| measure(item, depth + 1)).sum(),
        Value::Map(map) => map.iter().map(|(key, item)| key.len() + measure(item, depth + 1)).sum(),
    }
}

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
    let mut topology = Topology::builder("test");
    let stream = topology.spout("in", |_| Idle).stream();
    topology.bolt("out", |_| Idle).executors(2).tasks(3).shuffle(&stream);
    topology.build().unwrap()
});

struct Idle;

impl Spout for Idle {
    type Out = ();
    type Id = ();

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        Ok(Next::Idle)
    }
}

impl Bolt for Idle {
    type In = ();
    type Out = ();

    fn execute(&mut self, (): (), _: &mut Output<()>) -> Result {
        Ok(())
    }
}

#[test]
fn a_damaged_configuration_is_refused_or_gives_a_sound_plan() {
    super::try_damaged(&samples(), read);
}
