//! Which certificates let a host join, and their renewal.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, LazyLock},
    thread,
};

use eyewall_runtime::{Config, TLS_NAME};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{
    program::two_hosts,
    support::{Log, Numbers, build, finish, sink, wait_until},
};

type Authority = CertifiedIssuer<'static, KeyPair>;

/// All that this process logs.
static LOG: LazyLock<Log<String>> = LazyLock::new(|| {
    struct Sink(Log<String>);

    impl io::Write for &Sink {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            self.0.push(String::from_utf8_lossy(line).into_owned());
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let log = Log::default();
    tracing_subscriber::fmt().with_writer(Arc::new(Sink(log.clone()))).init();
    log
});

fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn write_keys(directory: &Path, authority: &Authority, params: CertificateParams) {
    let key = KeyPair::generate().unwrap();
    fs::write(directory.join("ca.pem"), authority.pem()).unwrap();
    fs::write(directory.join("cert.pem"), params.signed_by(&key, authority).unwrap().pem())
        .unwrap();
    fs::write(directory.join("key.pem"), key.serialize_pem()).unwrap();
}

fn valid_for(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

/// Starts two hosts, one of them with a bad certificate. Once its connection has been refused with
/// `refusal` in the log, that certificate is replaced on disk, and the run must then succeed.
fn is_kept_out_until_renewed(bad_host: &str, bad: CertificateParams, refusal: &str) {
    LazyLock::force(&LOG);
    let authority = authority();
    let (good_keys, bad_keys) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write_keys(good_keys.path(), &authority, valid_for(TLS_NAME));
    write_keys(bad_keys.path(), &authority, bad);

    let arrived = Log::default();
    let topology = build(|topology| {
        let numbers = topology.spout("in", Numbers::new(0..10).open()).stream();
        topology.bolt("out", sink(&arrived)).shuffle(&numbers);
    });
    let hosts = two_hosts();
    let runs = ["a", "b"].map(|host| {
        let keys = if host == bad_host { bad_keys.path() } else { good_keys.path() };
        let config: Config =
            hosts.clone().set("supervisor.host.name", host).set("topology.tls.dir", keys);
        let topology = topology.clone();
        thread::spawn(move || topology.start_local(config).and_then(finish))
    });

    // With the name checked in one direction only, the hosts would join while the other is retried.
    let refusals = || LOG.all().iter().filter(|line| line.contains(refusal)).count();
    wait_until("the host is refused", || refusals() > 0);
    assert_eq!(crate::support::settled(|| arrived.count()), 0);
    assert!(runs.iter().all(|run| !run.is_finished()));

    write_keys(bad_keys.path(), &authority, valid_for(TLS_NAME));
    wait_until("the run ends", || runs.iter().all(|run| run.is_finished()));
    for run in runs {
        run.join().unwrap().unwrap();
    }
    assert_eq!(arrived.count(), 10);
}

#[test]
fn a_certificate_for_another_name_cannot_join() {
    is_kept_out_until_renewed("b", valid_for("web.example"), "web.example");
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let mut expired = valid_for(TLS_NAME);
    expired.not_after = rcgen::date_time_ymd(2000, 1, 1);
    is_kept_out_until_renewed("a", expired, "expired");
}
