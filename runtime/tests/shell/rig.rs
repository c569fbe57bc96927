//! Children that a test scripts, and Rust components to put around them.

use std::{fs, ops::Range};

use eyewall_runtime::{shell::*, status::Status, *};

use crate::support::*;

pub type Json = JsonTuple<'static>;

/// Shakes hands, and leaves the handshake in `$handshake`. The child exits when its input ends.
pub const PRELUDE: &str = r#"
send() { printf '%s\nend\n' "$1"; }
receive() { read -r message || exit 0; read -r end; }
sync() { send '{"command":"sync"}'; }
ack() { send "{\"command\":\"ack\",\"id\":$id}"; }
emit() { send "{\"command\":\"emit\",\"need_task_ids\":false,\"tuple\":$1${2:+,$2}}"; }
pass() { emit "$1" "\"anchors\":[$id]${2:+,$2}"; }
receive; handshake=$message; send "{\"pid\":$$}"
"#;

/// Returns a bolt's script that runs `body` for each tuple and tick, with its `$id` and `$values`.
pub fn bolt_script(body: &str) -> String {
    format!(
        r#"{PRELUDE}
while receive; do
  case $message in *__heartbeat*) sync; continue;; esac
  id=${{message#*:}}; id=${{id%%,*}}
  values=${{message#*\"tuple\":}}; values=${{values%?}}
  {body}
done"#
    )
}

/// Returns a spout's script that runs `body` for each `$command` with its `$id`, and then syncs.
pub fn spout_script(body: &str) -> String {
    format!(
        r#"{PRELUDE}
n=0
while receive; do
  command=${{message#*:\"}}; command=${{command%%\"*}}
  id=${{message#*\"id\":}}; id=${{id%?}}
  {body}
  sync
done"#
    )
}

pub fn shell_bolt(body: &str) -> impl Fn(&Context) -> Result<ShellBolt> + use<> {
    let script = bolt_script(body);
    move |task| ShellBolt::open(["sh", "-c", &script], task)
}

pub fn shell_spout(body: &str) -> impl Fn(&Context) -> Result<ShellSpout> + use<> {
    let script = spout_script(body);
    move |task| ShellSpout::open(["sh", "-c", &script], task)
}

/// Adds a spout of tuples with one field, `n`. With `outcomes` they are tracked, and replayed.
pub fn numbers(
    topology: &mut TopologyBuilder,
    range: Range<u64>,
    outcomes: Option<&Log<Outcome>>,
) -> Stream<Json> {
    let outcomes = outcomes.cloned();
    let open = move |_: &Context| {
        let (mut range, outcomes) = (range.clone(), outcomes.clone());
        spout::<Json>(move |event, out| {
            let number = match event {
                Event::Next => range.next(),
                Event::Resolved(outcome @ (id, failure)) => {
                    outcomes.iter().for_each(|log| log.push(outcome));
                    failure.map(|_| id)
                }
            };
            let Some(number) = number else { return Ok(Next::Finished) };
            let tuple = JsonTuple::new(["n"], [number])?;
            match outcomes {
                Some(_) => out.emit_tracked(number, tuple),
                None => out.emit(tuple),
            }
            Ok(Next::Emitted)
        })
    };
    topology.spout("numbers", open).output_fields(["n"]).stream()
}

/// Opens bolts that add the JSON of each input's values to `log`.
pub fn collect(log: &Log<String>) -> impl Fn(&Context) -> ScriptedBolt<Json, ()> + use<> {
    let log = log.clone();
    move |_| {
        let log = log.clone();
        bolt::<Json, ()>(move |call, _| {
            if let Call::Execute(tuple) = call {
                log.push(tuple.values::<&serde_json::value::RawValue>()?.get().to_owned());
            }
            Ok(())
        })
    }
}

/// Runs tracked numbers through the shell bolt `child`, and returns what it emitted.
pub fn through(config: Config, count: u64, body: &str) -> Result<(Status, Vec<String>), RunError> {
    let log = Log::default();
    let status = run(config, |topology| {
        let numbers = numbers(topology, 0..count, Some(&Log::default()));
        let child = topology.bolt("child", shell_bolt(body)).output_fields(["n"]).shuffle(&numbers);
        topology.bolt("sink", collect(&log)).shuffle(&child.stream());
    })?;
    Ok((status, log.all()))
}

pub fn singles(range: Range<u64>) -> Vec<String> {
    range.map(|number| format!("[{number}]")).collect()
}

pub fn errors(status: &Status) -> Vec<&str> {
    status.tasks.iter().flat_map(|task| &task.errors).map(|error| &*error.message).collect()
}

/// A process that has ended counts as gone even if nobody has reaped it.
pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z"))
}
