//! What the supervisor serves for the web page. `verify/languages` tests the page in a browser.

use std::time::Duration;

use eyewall_runtime::*;
use serde_json::{Value as Json, json};

use crate::{
    rig::*,
    support::{assert_contains, wait_until},
};

fn get_as(running: &Running, host: &str, path: &str) -> String {
    http(running, format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes())
}

/// Waits for data of which `holds` is true, and returns it.
fn data_when(running: &Running, what: &str, holds: impl Fn(&Json) -> bool) -> Json {
    let mut data = Json::Null;
    wait_until(what, || {
        let response = get_as(running, "localhost", "/page/data.json");
        data = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        holds(&data)
    });
    data
}

/// Emits three times, of which two are late, and then nothing.
#[derive(Default)]
struct Times {
    has_emitted: bool,
}

impl Spout for Times {
    type Out = i64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if !std::mem::replace(&mut self.has_emitted, true) {
            for time in [9000, 1000, 2000] {
                out.emit(time);
            }
        }
        Ok(Next::Idle)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(Vec::new()))
    }
}

#[test]
fn the_data_has_workers_checkpoints_watermarks_late_tuples_and_errors() {
    let topology = build(&unique("page"), |topology| {
        let source = topology.spout("times", |task| {
            task.report_error("twice");
            task.report_error("twice");
            Times::default()
        });
        let times = source.timestamps(Duration::from_millis(500), |&time| time).stream();
        topology.sink("end", &times, |_| Ok(()));
    });
    let state = tempfile::tempdir().unwrap();
    let config = Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", state.path().to_str().unwrap());
    let running = topology.start_local(with_metrics(config)).unwrap();
    let data = data_when(&running, "there is a checkpoint and a watermark", |data| {
        let view = &data["view"];
        view["checkpoints"]["last"]["bytes"].as_u64() > Some(0)
            && view["components"][0]["watermark_ms"] == 8500
            && view["components"][1]["watermark_ms"] == 8500
    });
    let components = data["view"]["components"].as_array().unwrap();
    let times = components.iter().find(|component| component["name"] == "times").unwrap();
    assert_eq!(times["late"], 2);
    assert_eq!(data["view"]["workers"][0]["components"], json!(["end", "times"]));
    let [error] = &data["errors"].as_array().unwrap()[..] else { panic!("{data}") };
    assert_eq!(
        json!([error["source"], error["message"], error["count"]]),
        json!(["times, task 2", "twice", 2])
    );
}

#[test]
fn on_loopback_only_loopback_names_get_the_page_but_any_name_gets_the_metrics() {
    let config = with_metrics(light_load(Config::new()));
    let running = pipeline(&unique("hosts")).start_local(config).unwrap();
    let address = running.metrics_address().unwrap().to_string();
    for path in ["/", "/page/main.js", "/page/data.json"] {
        assert_contains(&get_as(&running, &address, path), "HTTP/1.1 200");
        assert_contains(&get_as(&running, "example.com", path), "HTTP/1.1 403");
    }
    assert_contains(&get_as(&running, "example.com", "/metrics"), "HTTP/1.1 200");
    let page = get_as(&running, "localhost:1", "/");
    assert_contains(&page, "Content-Type: text/html");
    assert_contains(&page, "Content-Security-Policy: default-src 'none'");
}
