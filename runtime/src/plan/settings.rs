//! The runtime's own keys, checked and with their defaults.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use eyewall_ring::Wait;

use crate::{
    Config, ConfigError,
    config::{Hosts, keys, listening_address},
    graph::{Component, Graph},
    limits,
};

/// The unit of an executor's buffer sizes.
const SLOT_BYTES: usize = 64;
const DEFAULT_SLOTS: usize = 16384;
/// A stop must wait for all that is queued on the way to a slow bolt, so those queues are short.
const SLOTS_BEFORE_SLOW_BOLT: usize = 64;
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_TIMEOUT_WITH_SLOW_BOLT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) workers: usize,
    /// This is `None` if each executor has a thread of its own.
    pub(crate) threads: Option<ThreadCount>,
    pub(crate) pins_threads: bool,
    pub(crate) hosts: Hosts,
    pub(crate) transport: TransportChoice,
    pub(crate) receiver_buffers: usize,
    pub(crate) transfer_batches: usize,
    pub(crate) max_tuple: usize,
    pub(crate) acking: bool,
    pub(crate) state_dir: Option<PathBuf>,
    /// The components whose saved state may be dropped if no task takes it.
    pub(crate) state_discard: Vec<String>,
    /// The time between two checkpoints. This is `None` unless the run is exactly once.
    pub(crate) checkpoint_interval: Option<Duration>,
    pub(crate) stop_timeout: Duration,
    pub(crate) max_restarts: u32,
    pub(crate) stuck_after: Duration,
    /// How long a source may have no tuples before watermarks go on without it.
    pub(crate) idle_after: Option<Duration>,
    /// True if the first loss of state or of untracked tuples ends the run at once.
    pub(crate) ends_on_loss: bool,
    /// True if SIGTERM makes this host leave the run, and does not stop the topology.
    pub(crate) leaves_on_sigterm: bool,
    pub(crate) metrics_address: Option<SocketAddr>,
    /// Indexed like the graph's components.
    pub(crate) components: Vec<ComponentSettings>,
}

/// How many threads the executors of a worker share.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ThreadCount {
    Fixed(usize),
    /// The worker's share of its host's cores.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransportChoice {
    Auto,
    Shm,
    Tcp,
}

#[derive(Clone, Debug)]
pub(crate) struct ComponentSettings {
    pub(crate) config: Arc<Config>,
    pub(crate) executors: usize,
    pub(crate) tasks: usize,
    pub(crate) receive_bytes: usize,
    pub(crate) send_bytes: usize,
    pub(crate) own_threads: bool,
    pub(crate) wait: Wait,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_pending: usize,
    pub(crate) tick: Option<Duration>,
    /// How far ahead of a bolt's watermark a lane may be and still be read.
    pub(crate) max_drift: Option<Duration>,
}

impl Settings {
    pub(crate) fn new(graph: &Graph, config: &Config) -> Result<Self, ConfigError> {
        use TransportChoice::{Auto, Shm, Tcp};

        config.check_keys()?;
        let workers = config.number(keys::WORKERS, 1..=limits::WORKERS)?.unwrap_or(1);
        let hosts = Hosts::new(config, workers)?;
        let transports = [("auto", Auto), ("shm", Shm), ("tcp", Tcp)];
        let transport = config.choice(keys::TRANSPORT, &transports)?.unwrap_or(Auto);
        if transport == Shm && hosts.list.len() > 1 {
            return Err(config.refuse(keys::TRANSPORT, "hosts share no memory; use auto".into()));
        }
        let threads = config.number_or_auto(keys::THREADS, 1..=limits::EXECUTORS)?;
        let threads = threads.map(|count| count.map_or(ThreadCount::Auto, ThreadCount::Fixed));
        let pins_threads = config.get(keys::PIN_THREADS)?.unwrap_or(false);
        if pins_threads && threads.is_none() {
            let rule = format!("only shared threads are pinned, so set {} too", keys::THREADS);
            return Err(config.refuse(keys::PIN_THREADS, rule));
        }
        let on_loss = config.choice(keys::ON_LOSS, &[("continue", false), ("end", true)])?;
        let on_sigterm = config.choice(keys::ON_SIGTERM, &[("stop", false), ("leave", true)])?;
        let checkpoint_interval = Self::checkpoint_interval(config)?;
        let has_ackers = config.number(keys::ACKERS, 0..=limits::EXECUTORS)? != Some(0);
        let ids = 0..graph.components.len();
        let slow_bolts = Vec::from_iter(ids.filter(|&id| graph.components[id].may_be_slow));
        let stop_timeout =
            if slow_bolts.is_empty() { DEFAULT_STOP_TIMEOUT } else { STOP_TIMEOUT_WITH_SLOW_BOLT };
        let components = graph.components.iter().zip(graph.mark_upstream(slow_bolts)).map(
            |(component, leads_to_slow_bolt)| {
                ComponentSettings::new(component, config, leads_to_slow_bolt)
            },
        );
        Ok(Self {
            config: config.clone(),
            workers,
            threads,
            pins_threads,
            hosts,
            transport,
            receiver_buffers: config.power_of_two(keys::RECEIVER_BUFFER, 1 << 15)?.unwrap_or(8),
            transfer_batches: config.number(keys::TRANSFER_BUFFER, 1..=1 << 20)?.unwrap_or(32),
            max_tuple: Self::max_tuple(config)?,
            acking: has_ackers && checkpoint_interval.is_none(),
            checkpoint_interval,
            state_dir: config.get(keys::STATE_DIR)?,
            state_discard: config.names(keys::STATE_DISCARD)?,
            stop_timeout: config.seconds(keys::STOP_TIMEOUT)?.unwrap_or(stop_timeout),
            max_restarts: config.number(keys::MAX_RESTARTS, 0..=1 << 30)?.unwrap_or(10) as u32,
            stuck_after: config.seconds(keys::STUCK_AFTER)?.unwrap_or(Duration::from_secs(30)),
            idle_after: config.seconds(keys::IDLE_AFTER)?,
            ends_on_loss: on_loss.unwrap_or(false),
            leaves_on_sigterm: on_sigterm.unwrap_or(false),
            metrics_address: config.read(keys::METRICS_ADDRESS, listening_address)?,
            components: components.collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn is_exactly_once(config: &Config) -> Result<bool, ConfigError> {
        let guarantees = [("at-least-once", false), ("exactly-once", true)];
        Ok(config.choice(keys::GUARANTEE, &guarantees)?.unwrap_or(false))
    }

    fn checkpoint_interval(config: &Config) -> Result<Option<Duration>, ConfigError> {
        if !Self::is_exactly_once(config)? {
            return Ok(None);
        }
        if config.value(keys::STATE_DIR).is_none() {
            let rule = format!("checkpoints need a directory, so set {} too", keys::STATE_DIR);
            return Err(config.refuse(keys::GUARANTEE, rule));
        }
        let millis = config.number(keys::CHECKPOINT_INTERVAL, 1..=1 << 30)?.unwrap_or(1000);
        Ok(Some(Duration::from_millis(millis as u64)))
    }

    pub(crate) fn max_tuple(config: &Config) -> Result<usize, ConfigError> {
        Ok(config.number(keys::MAX_TUPLE, 1..=1 << 30)?.unwrap_or(64 << 20))
    }

    /// Returns whether workers listen on their slots' ports.
    pub(crate) fn uses_tcp(&self) -> bool {
        self.transport == TransportChoice::Tcp || self.hosts.list.len() > 1
    }

    /// Returns the warnings that the user should see at the start.
    pub(crate) fn notices(&self, graph: &Graph) -> Vec<String> {
        let mut notices = Vec::new();
        if let Ok(keys @ [_, ..]) = self.config.check_keys().as_deref() {
            let shown: Vec<_> =
                keys.iter().take(3).map(|key| key.escape_debug().to_string()).collect();
            let (count, more) = (keys.len(), if keys.len() > shown.len() { ", ..." } else { "" });
            notices.push(format!(
                "passing over {count} of Storm's keys that mean nothing here: {}{more}",
                shown.join(", ")
            ));
        }
        for (bolt, settings) in self.components.iter().enumerate().filter(|_| self.acking) {
            let timeouts = graph.spouts_above(bolt).into_iter().map(|s| self.components[s].timeout);
            if let (Some(tick), Some(timeout)) = (settings.tick, timeouts.flatten().min())
                && tick > timeout
            {
                notices.push(format!(
                    "{:?} ticks every {tick:?}, so tuples that it keeps until a tick will pass \
                     their time-out of {timeout:?}",
                    graph.components[bolt].name
                ));
            }
        }
        notices
    }
}

impl ComponentSettings {
    fn new(
        component: &Component,
        shared: &Config,
        leads_to_slow_bolt: bool,
    ) -> Result<Self, ConfigError> {
        component.overrides.check_overrides()?;
        let config = shared.clone().merge(component.overrides.clone());
        let cap = config.number(keys::MAX_PARALLELISM, 1..=1 << 30)?.unwrap_or(usize::MAX);
        let (executors, tasks) = component.declared_counts();
        let buffer =
            |key, slots| Ok(config.power_of_two(key, 1 << 24)?.unwrap_or(slots) * SLOT_BYTES);
        // A spout's queue holds only acks.
        let has_short_queue = leads_to_slow_bolt && !component.is_spout;
        let receive_slots = if has_short_queue { SLOTS_BEFORE_SLOW_BOLT } else { DEFAULT_SLOTS };
        let timeout = config.seconds(keys::TIMEOUT)?.unwrap_or(Duration::from_secs(30));
        let waits = [
            ("adaptive", Wait::Adaptive),
            ("spin", Wait::Spin),
            ("yield", Wait::Yield),
            ("sleep", Wait::Sleep),
        ];
        // As in Storm, the topology's tick is for bolts.
        let ticks_from = if component.is_spout { &component.overrides } else { &config };
        Ok(Self {
            executors: executors.min(cap),
            tasks: tasks.min(cap),
            receive_bytes: buffer(keys::RECEIVE_BUFFER, receive_slots)?,
            send_bytes: buffer(keys::SEND_BUFFER, DEFAULT_SLOTS)?,
            own_threads: config.get(keys::OWN_THREADS)?.unwrap_or(false),
            wait: config.choice(keys::WAIT, &waits)?.unwrap_or_default(),
            timeout: config.get(keys::TIMEOUTS_ENABLED)?.unwrap_or(true).then_some(timeout),
            max_pending: config.number(keys::MAX_PENDING, 1..=1 << 24)?.unwrap_or(16384),
            max_drift: config.seconds(keys::MAX_DRIFT)?,
            tick: ticks_from.seconds(keys::TICK)?,
            config: Arc::new(config),
        })
    }
}

#[test]
fn a_slow_bolt_changes_only_defaults_and_only_the_queues_that_lead_to_it() {
    let mut topology = crate::Topology::builder("slow");
    let lines = topology.spout("lines", crate::spouts::Lines::stdin).stream();
    let passed = topology.filter("before", &lines, |_| true).stream();
    let slow = topology.filter("slow", &passed, |_| true).stream();
    topology.sink("after", &slow, |_| Ok(()));
    topology.sink("beside", &lines, |_| Ok(()));
    let mut graph = Arc::into_inner(topology.build().unwrap().graph).unwrap();
    let figures = |graph: &Graph, config: Config| {
        let settings = Settings::new(graph, &config).unwrap();
        let slots = settings.components.iter().map(|it| it.receive_bytes / SLOT_BYTES);
        (settings.stop_timeout.as_secs(), Vec::from_iter(slots))
    };
    assert_eq!(figures(&graph, Config::new()), (30, vec![16384; 5]));
    graph.components[2].may_be_slow = true;
    assert_eq!(figures(&graph, Config::new()), (600, vec![16384, 64, 64, 16384, 16384]));
    let config = Config::new().set(keys::STOP_TIMEOUT, 5).set(keys::RECEIVE_BUFFER, 1024);
    assert_eq!(figures(&graph, config), (5, vec![1024; 5]));
}
