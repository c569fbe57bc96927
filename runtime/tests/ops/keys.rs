//! `eyewall keys`.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{rig::*, support::assert_contains};

#[test]
fn keys_are_private_and_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().join("new/keys");
    eyewall(&["keys", keys.to_str().unwrap()]);
    assert_eq!(fs::metadata(keys.join("key.pem")).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read(keys.join("key.pem")).unwrap();

    fs::remove_file(keys.join("ca.pem")).unwrap();
    assert_contains(&refusal(&["keys", keys.to_str().unwrap()]), "cert.pem\" exists");
    assert_eq!(fs::read(keys.join("key.pem")).unwrap(), key);
    assert!(!keys.join("ca.pem").exists(), "an authority that does not fit was left behind");
}

#[test]
#[cfg(feature = "tls")]
fn workers_talk_under_the_keys() {
    use eyewall_runtime::status::Transport;

    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().to_str().unwrap();
    eyewall(&["keys", keys]);
    let config = light_load(crate::support::over(Transport::Tcp)).set("topology.tls.dir", keys);
    let running = pipeline(&unique("tls")).start_local(config).unwrap();
    status_when(&running, "tuples flow", |status| status.counts("numbers").acked > 8);
}
