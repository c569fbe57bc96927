//! Finds the component that limits a topology's throughput.

use std::fmt;

use super::interval::{Activity, Load};
use crate::status::ComponentStatus;

/// A component with at least this [pressure](Load::pressure) is saturated.
const SATURATED: f64 = 0.75;
/// If no component is saturated, lanes are blamed when their writer is blocked for this share of
/// the time.
const OFTEN_BLOCKED: f64 = 0.5;

/// Its `Display` form has the names as they are, with any characters that a terminal would act on.
#[derive(Debug)]
pub enum Bottleneck<'a> {
    Component(&'a ComponentStatus, Load),
    /// The component waits for room although its subscribers have time to spare, as it does
    /// behind a slow network.
    LanesOf(&'a ComponentStatus, Load),
    /// The load of some component could not be measured.
    Unknown,
    None,
}

pub fn find<'a>(activities: &[Activity<'a>]) -> Bottleneck<'a> {
    let measured: Vec<(&ComponentStatus, Load)> = activities
        .iter()
        .filter_map(|activity| Some((activity.component, activity.load?)))
        .collect();

    // Of two components that are always busy, the one with the fuller queue is the slower.
    let rank = |load: &Load| load.pressure() + load.queue / 4.0;
    let saturated = measured.iter().filter(|(_, load)| load.pressure() >= SATURATED);
    if let Some(&(component, load)) = saturated.max_by(|(_, a), (_, b)| rank(a).total_cmp(&rank(b)))
    {
        return Bottleneck::Component(component, load);
    }
    if measured.len() < activities.len() {
        return Bottleneck::Unknown;
    }

    // Back pressure spreads upstream, so its cause lies behind the last component that is blocked.
    let mut blocked = measured;
    blocked.retain(|(_, load)| load.blocked >= OFTEN_BLOCKED);
    let feeds_a_blocked_bolt = |source: &ComponentStatus| {
        let mut inputs = blocked.iter().flat_map(|(bolt, _)| &bolt.inputs);
        inputs.any(|input| input.component == source.name)
    };
    match blocked.iter().find(|(component, _)| !feeds_a_blocked_bolt(component)) {
        Some(&(component, load)) => Bottleneck::LanesOf(component, load),
        None => Bottleneck::None,
    }
}

impl fmt::Display for Bottleneck<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        match self {
            Self::Component(spout, load) if spout.is_spout => {
                write!(f, "{} (a spout, busy {})", spout.name, percent(load.busy))
            }
            Self::Component(bolt, load) => {
                let name = &bolt.name;
                write!(
                    f,
                    "{name} (busy {}, queue {} full)",
                    percent(load.busy),
                    percent(load.queue)
                )
            }
            Self::LanesOf(component, load) => {
                let name = &component.name;
                write!(f, "the lanes out of {name} (blocked {})", percent(load.blocked))
            }
            Self::Unknown => f.write_str("unknown"),
            Self::None => f.write_str("none"),
        }
    }
}

#[test]
fn the_bottleneck_is_the_last_stage_that_is_not_itself_blocked() {
    let chain = [("a", None), ("b", Some("a")), ("c", Some("b"))].map(|(name, source)| {
        let input = |from| serde_json::json!({"component": from, "stream": "", "grouping": ""});
        let component = serde_json::json!({
            "name": name,
            "is_spout": source.is_none(),
            "tasks": 0..1,
            "inputs": Vec::from_iter(source.map(input)),
        });
        serde_json::from_value::<ComponentStatus>(component).unwrap()
    });
    let verdict = |loads: [Option<[f64; 3]>; 3]| {
        let all = chain.iter().zip(loads).map(|(component, load)| Activity {
            component,
            executors: 1,
            input_rate: 0.0,
            output_rate: 0.0,
            failure_rate: 0.0,
            latency: Default::default(),
            busy_executors: 0.0,
            load: load.map(|[busy, blocked, queue]| Load { busy, blocked, queue }),
        });
        match find(&all.collect::<Vec<_>>()) {
            Bottleneck::Component(component, _) => component.name.clone(),
            Bottleneck::LanesOf(component, _) => format!("lanes of {}", component.name),
            Bottleneck::Unknown => "unknown".into(),
            Bottleneck::None => "none".into(),
        }
    };
    let blocked = Some([0.2, 0.8, 1.0]);
    let paused = Some([0.0, 0.0, 1.0]);
    let light = Some([0.2; 3]);
    assert_eq!(verdict([blocked, blocked, paused]), "c");
    assert_eq!(verdict([blocked, blocked, light]), "lanes of b");
    assert_eq!(verdict([blocked, blocked, None]), "unknown");
    assert_eq!(verdict([light; 3]), "none");
}
