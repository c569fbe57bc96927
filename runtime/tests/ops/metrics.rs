//! The Prometheus endpoint, the health check, and tasks' own metrics.

use std::{collections::BTreeMap, fs, net::TcpListener};

use eyewall_runtime::{
    Config, Context, MetricError, Next, Result, limits,
    status::Transport,
    testing::{context, start_workers},
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    rig::*,
    support::{
        Gate, Log, Numbers, assert_contains, each, over, smallest_buffers, spout, wait_until,
    },
};

/// Parses a metrics page into a value for each series, without `eyewall_` and the topology's label.
fn samples(page: &str, topology: &str) -> BTreeMap<String, f64> {
    let label = format!("topology=\"{topology}\"");
    let mut samples = BTreeMap::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.strip_prefix("eyewall_").unwrap().rsplit_once(' ').unwrap();
        assert_contains(series, &label);
        let series = series.replace(&format!("{label},"), "");
        assert_eq!(samples.insert(series, value.parse().unwrap()), None, "{line} is there twice");
    }
    samples
}

#[test]
fn the_endpoint_has_exact_counts_under_stable_names() {
    let name = unique("scrape");
    let outcomes = Log::default();
    let topology = build(&name, |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..100).tracked(&outcomes).open());
        let numbers = numbers.stream();
        // This spout keeps the run from ending.
        topology.spout("quiet", |_| spout::<u64>(|_, _| Ok(Next::Idle)));
        let open = |task: &Context| -> Result<_> {
            let (odd, last) = (task.counter("odd")?, task.gauge("last")?);
            task.gauge("ceiling")?.set(f64::INFINITY);
            Ok(each(move |number, _| {
                odd.add(number % 2);
                last.set(number as f64 / 2.0);
            }))
        };
        topology.bolt("count", open).shuffle(&numbers);
    });
    let running = topology.start_local(with_metrics(over(Transport::Shm))).unwrap();
    assert!(running.metrics_address().unwrap().ip().is_loopback());
    status_when(&running, "all is acked", |status| status.latency("numbers").count() == 100);
    outcomes.wait_for(100);

    let (code, page) = get(&running, "/metrics");
    let types: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")).collect();
    assert_eq!((code, &*types.join("\n")), (200, include_str!("metric-names.txt").trim_end()));
    let samples = samples(&page, &name);
    let (count, spout) = (r#"component="count",task="1""#, r#"component="numbers",executor="2-2""#);
    for (series, value) in [
        (format!("task_executed_total{{{count}}}"), 100.0),
        (r#"task_acked_total{component="numbers",task="2"}"#.into(), 100.0),
        (format!(r#"user_counter_total{{{count},name="odd"}}"#), 50.0),
        (format!(r#"user_gauge{{{count},name="last"}}"#), 49.5),
        (format!("complete_latency_seconds_count{{{spout}}}"), 100.0),
        (format!(r#"complete_latency_seconds_bucket{{{spout},le="68.719476736"}}"#), 100.0),
        (r#"worker_up{worker="1"}"#.into(), 1.0),
    ] {
        assert_eq!(samples.get(&series), Some(&value), "{series} in:\n{page}");
    }
    assert!(samples[&format!("complete_latency_seconds_sum{{{spout}}}")] > 0.0);
    assert_contains(&page, "name=\"ceiling\"} +Inf\n");
    assert_eq!(json(&name)["tasks"][0]["counters"]["odd"], 50);
    assert!(has_row(&eyewall(&["status", &name]), "count 1 last 49.5"));
}

#[test]
fn watermarks_and_late_tuples_show_everywhere() {
    let name = unique("late");
    let topology = build(&name, |topology| {
        let source = topology.spout("times", |_| {
            let mut times = [9000, 1000, 2000].into_iter();
            spout::<i64>(move |_, out| {
                times.by_ref().for_each(|time| out.emit(time));
                Ok(Next::Idle)
            })
        });
        let times = source.timestamps(std::time::Duration::from_millis(500), |&time| time).stream();
        topology.sink("end", &times, |_| Ok(()));
    });
    let running = topology.start_local(with_metrics(over(Transport::Shm))).unwrap();
    status_when(&running, "the watermark has come through", |status| {
        status.components.iter().all(|component| component.watermark == Some(8500))
    });

    let samples = samples(&get(&running, "/metrics").1, &name);
    assert_eq!(samples[r#"task_watermark_seconds{component="end",task="1"}"#], 8.5);
    assert_eq!(samples[r#"task_late_total{component="times",task="2"}"#], 2.0);
    assert_eq!(json(&name)["components"][1]["watermark_ms"], 8500);
    for arguments in [&["status", &name][..], &["top", &name, "-n", "1", "-d", "0.1"]] {
        let text = eyewall(arguments);
        let is_row = |line: &str| line.starts_with("times") && line.contains(" 8500 ");
        assert!(text.lines().any(|line| is_row(line) && line.ends_with(" 2")), "{text}");
    }
}

#[test]
fn a_stuck_task_is_reported_until_its_call_returns() {
    let name = unique("stuck");
    let gate = Gate::default();
    let config = with_metrics(smallest_buffers(Config::new())).set("topology.task.stuck.secs", 0.2);
    // The supervisor logs on a thread of its own. No other test installs a subscriber.
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).init();
    let running = gated(&name, &gate).start_local(config).unwrap();
    let status = status_when(&running, "only the bolt is stuck, behind a full lane", |status| {
        let stuck: Vec<_> = status.tasks.iter().map(|task| task.stuck.is_some()).collect();
        stuck == [true, false] && status.lanes.iter().any(|lane| lane.backlog > 3000)
    });
    assert!(status.problems(Some("elsewhere")).is_empty());

    let sentence = "\"gated\" task 1 has been stuck in one call for";
    let (code, health) = get(&running, "/health");
    assert_eq!(code, 503);
    assert_contains(&health, sentence);
    assert_contains(&fs::read_to_string(&log).unwrap(), sentence);
    assert_contains(&eyewall(&["status", &name]), sentence);
    assert!(json(&name)["tasks"][0]["stuck_secs"].as_f64().unwrap() >= 0.2);
    let samples = samples(&get(&running, "/metrics").1, &name);
    assert!(samples[r#"task_stuck_seconds{component="gated",task="1"}"#] >= 0.2);
    assert!(samples[r#"executor_queue_bytes{component="gated",executor="1-1"}"#] > 3000.0);

    gate.open();
    wait_until("the health check passes", || get(&running, "/health") == (200, "ok\n".into()));
}

#[test]
fn a_frozen_worker_fails_the_health_check_until_it_is_replaced() {
    let config =
        with_metrics(light_load(over(Transport::Shm))).set("topology.task.stuck.secs", 0.2);
    // Its tasks are replaceable, since a loss would keep the health check failing.
    let topology = build("frozen-worker", |topology| {
        let numbers = Numbers::new(0..u64::MAX).tracked(&Log::default());
        let numbers = topology.spout("numbers", numbers.open()).replaceable().stream();
        topology.bolt("sink", |_| each(|_, _| {})).replaceable().shuffle(&numbers);
    });
    let running = start_workers(&topology, config).unwrap();
    let pid = running.control().status().unwrap().workers[1].pid.unwrap();
    kill(Pid::from_raw(pid as i32), Signal::SIGSTOP).unwrap();
    wait_until("the worker is reported", || {
        get(&running, "/health").1.contains("worker 1 has not answered")
    });
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    let restarted = r#"worker_restarts_total{topology="frozen-worker",worker="1"} 1"#;
    wait_until("the worker is restarted", || get(&running, "/metrics").1.contains(restarted));
    wait_until("the health check passes", || get(&running, "/health").0 == 200);
}

#[test]
fn bad_requests_are_refused_and_the_port_is_freed_when_the_run_ends() {
    let topology = pipeline(&unique("http"));
    let running = topology.start_local(with_metrics(light_load(Config::new()))).unwrap();
    assert_contains(&http(&running, b"\x16\x03\x01\x02\x00"), "HTTP/1.1 400");
    assert_contains(&http(&running, b"POST /metrics HTTP/1.1\r\n\r\n"), "HTTP/1.1 405");
    assert!(!http(&running, format!("GET /{}", "a".repeat(1 << 20)).as_bytes()).contains("200 OK"));
    assert!(http(&running, b"HEAD /health HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\n"));
    assert_eq!([get(&running, "/nothing").0, get(&running, "/health?verbose").0], [404, 200]);

    let address = running.metrics_address().unwrap();
    let config = light_load(Config::new()).set("topology.metrics.address", address.to_string());
    let why = topology.start_local(config).unwrap_err().to_string();
    assert_contains(&why, &format!("serve metrics at {address} (topology.metrics.address)"));
    running.stop().unwrap();
    // Another test may be given the port for a while.
    wait_until("the port is free", || TcpListener::bind(address).is_ok());

    let config = Config::new().set("topology.metrics.address", "nowhere");
    assert_contains(&topology.start_local(config).unwrap_err().to_string(), "must be a port");
}

#[test]
fn a_task_has_a_bounded_number_of_metrics_with_valid_names() {
    let task = context("bolt", Config::new());
    for name in ["", "a\nb", &"a".repeat(limits::NAME_BYTES + 1)] {
        assert_eq!(task.gauge(name).unwrap_err(), MetricError::BadName { name: name.into() });
    }
    (0..limits::METRICS_PER_TASK).for_each(|n| task.counter(&n.to_string()).unwrap().add(7));
    assert_eq!(task.counter("more").unwrap_err(), MetricError::TooMany { name: "more".into() });
    assert_eq!(task.counter("0").unwrap().get(), 7);
}
