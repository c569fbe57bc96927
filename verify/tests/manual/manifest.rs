//! The Kubernetes manifest in the manual lets a pod be replaced without ending the run.

use eyewall_runtime::{Config, Result};

const MANIFEST: &str = include_str!("../../../docs/deploy/ledger.yaml");

/// Returns the manifest's object of this kind.
fn object(kind: &str) -> Result<Config> {
    let heading = format!("\nkind: {kind}\n");
    let text = MANIFEST.split("\n---\n").find(|text| text.contains(&heading));
    Ok(Config::from_yaml(text.ok_or(format!("there is no {kind}"))?)?)
}

#[test]
fn pods_leave_the_run_and_are_evicted_one_at_a_time() -> Result {
    let file: String = object("ConfigMap")?.get("data.storm.yaml")?.ok_or("no storm.yaml")?;
    assert_eq!(Config::from_yaml(&file)?.get("supervisor.on.sigterm")?, Some("leave".to_owned()));
    assert_eq!(object("PodDisruptionBudget")?.get("spec.maxUnavailable")?, Some(1));
    Ok(())
}
