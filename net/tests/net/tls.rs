//! Mutual TLS.

use std::{fs, io::Write, net::TcpStream, thread};

use eyewall_net::{
    Error, Event, Refusal, Tls,
    session::{Listener, Session},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{
    raw::{HELLO, PREAMBLE, Raw, foreign_hello, frame},
    relay::{Mode, Relay},
    rig::*,
};

on_both_drivers! {
    messages_cross_under_tls_through_resets_and_short_sends,
    a_certificate_from_another_authority_is_refused,
    a_certificate_for_another_host_is_refused_unless_it_is_named,
    a_plain_client_and_a_wrong_secret_are_refused_at_a_tls_port,
    a_handshake_has_up_to_128_kib,
    a_client_without_the_required_name_is_refused,
    each_side_learns_the_names_in_the_other_certificate,
    new_connections_use_the_files_as_they_are_now,
    a_server_learns_its_clients_verified_names_and_keeps_their_names_apart,
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key.
    fn sign(&self, host: impl ToString) -> (String, String) {
        let (params, key) =
            (CertificateParams::new([host.to_string()]), KeyPair::generate().unwrap());
        (params.unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// Trusts this authority, and shows `signed`.
    fn tls(&self, (certificate, key): (String, String)) -> Result<Tls, Error> {
        Tls::from_pem(self.0.pem().as_bytes(), certificate.as_bytes(), key.as_bytes())
    }
}

#[track_caller]
fn expect_tls(refusal: Refusal, part: &str) {
    assert!(matches!(&refusal, Refusal::Tls(text) if text.contains(part)), "{refusal}");
}

#[test]
fn files_that_do_not_fit_are_named() {
    let authority = Authority::new();
    let ((certificate, key), (_, other_key)) = (authority.sign("a"), authority.sign("b"));
    let message = |signed| authority.tls(signed).unwrap_err().to_string();
    assert!(message((key.clone(), key.clone())).contains("the certificate chain"));
    assert!(message((certificate.clone(), String::new())).contains("the private key"));
    assert!(message((certificate.clone(), other_key)).contains("the certificate and its key"));
    let error = Tls::from_pem(b"\xff", certificate.as_bytes(), key.as_bytes()).unwrap_err();
    assert!(error.to_string().contains("the authority"));
}

fn messages_cross_under_tls_through_resets_and_short_sends(rig: Rig) {
    let authority = Authority::new();
    for mode in [Mode::ResetWithin(400_000), Mode::Throttle] {
        let builder = |name| rig.builder(name).tls(authority.tls(authority.sign(rig.ip)).unwrap());
        let [a, b] = ["a", "b"].map(|name| builder(name).socket_buffer(16_384).bind().unwrap());
        let relay = Relay::to(b.local_addr(), mode);
        a.connect("b", relay.address).unwrap();
        let (mut there, mut arrived) = lane(&a, &b, 1, 1 << 19);
        let (mut back, mut returned) = (writer(&b, "a", 1, 4096), reader(&a, "b", 1, 4096));
        thread::scope(|scope| {
            scope.spawn(|| stream(&mut there, &mut arrived, 0..20, 200_000));
            stream(&mut back, &mut returned, 0..200, 100);
        });
        assert_eq!(a.counters().connects > 1, mode != Mode::Throttle);
    }
}

fn a_certificate_from_another_authority_is_refused(rig: Rig) {
    let (ours, theirs) = (Authority::new(), Authority::new());
    for stranger_dials in [true, false] {
        let a = rig.builder("a").tls(ours.tls(theirs.sign(rig.ip)).unwrap()).bind().unwrap();
        let b = rig.builder("b").tls(ours.tls(ours.sign(rig.ip)).unwrap()).bind().unwrap();
        match stranger_dials {
            true => a.connect("b", b.local_addr()).unwrap(),
            false => b.connect("a", a.local_addr()).unwrap(),
        }
        expect_tls(refused(&b), "invalid peer certificate");
        expect_tls(refused(&a), "alert");
        assert_eq!(b.counters().connects, 0);
    }
}

fn a_certificate_for_another_host_is_refused_unless_it_is_named(rig: Rig) {
    let authority = Authority::new();
    let tls = authority.tls(authority.sign("cluster.test")).unwrap();
    let (a, _b) = rig.pair_with(|builder| builder.tls(tls.clone()));
    expect_tls(refused(&a), "not valid for name");
    let (a, _b) =
        rig.pair_with(|builder| builder.tls(tls.clone().server_name("cluster.test").unwrap()));
    assert_eq!(connected(&a), "b");
}

fn a_plain_client_and_a_wrong_secret_are_refused_at_a_tls_port(rig: Rig) {
    let authority = Authority::new();
    let secure = |name| rig.builder(name).tls(authority.tls(authority.sign(rig.ip)).unwrap());

    let (a, b) = (rig.bind("a"), secure("b").bind().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    expect_tls(refused(&b), "corrupt message");
    assert_eq!(refused(&a), Refusal::Protocol);

    let (a, b) =
        (secure("a").secret("one").bind().unwrap(), secure("b").secret("two").bind().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    assert_eq!([refused(&a), refused(&b)], [Refusal::Secret, Refusal::Secret]);

    // A TLS hello that claims to be 16 MiB long.
    let b = secure("b").bind().unwrap();
    let mut raw = Raw::dial(b.local_addr());
    raw.send(&[22, 3, 1, 0, 4, 1, 0xff, 0xff, 0xff]);
    raw.expect_hang_up();
    expect_tls(refused(&b), "TooLarge");
}

fn a_handshake_has_up_to_128_kib(rig: Rig) {
    let authority = Authority::new();
    let builder = rig.builder("b").handshake_timeout(100 * LONG_WAIT);
    let b = builder.tls(authority.tls(authority.sign(rig.ip)).unwrap()).bind().unwrap();
    let (mut roots, (certificate, key)) = (RootCertStore::empty(), authority.sign(rig.ip));
    roots.add(authority.0.der().clone()).unwrap();
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the endpoint has")]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = config.with_client_auth_cert(chain, key).unwrap();

    let refusal_after = |len: usize, hello: &[u8]| {
        let mut socket = TcpStream::connect(b.local_addr()).unwrap();
        socket.set_read_timeout(Some(LONG_WAIT)).unwrap();
        let mut client = ClientConnection::new(config.clone().into(), rig.ip.into()).unwrap();
        let (_, sent) = client.complete_io(&mut socket).unwrap();
        let mut records = Vec::new();
        // Changes of key fill it out. Each is a record of 27 bytes, and each byte one of 23.
        let mut changes = 0..(len - sent - 23 * hello.len()) / 27;
        for &byte in hello {
            changes.by_ref().take(8).for_each(|_| client.refresh_traffic_keys().unwrap());
            client.writer().write_all(&[byte]).unwrap();
            while client.write_tls(&mut records).unwrap() > 0 {}
        }
        assert!((len - 26..=len).contains(&(sent + records.len())));
        socket.write_all(&records).unwrap();
        refused(&b)
    };
    // The first is read to its end. The second is refused while it still lacks a byte.
    let hello = [PREAMBLE, &frame(HELLO, 0, 0, 0, 1024), &foreign_hello()].concat();
    assert_eq!(refusal_after(128 << 10, &hello), Refusal::Identity);
    expect_tls(
        refusal_after((128 << 10) + 27, &hello[..hello.len() - 1]),
        "the handshake is too long",
    );
}

fn verified_names(endpoint: &eyewall_net::Endpoint) -> Vec<String> {
    event(endpoint, |event| match event {
        Event::Connected { verified_names, .. } => Some(verified_names),
        _ => None,
    })
}

fn a_client_without_the_required_name_is_refused(rig: Rig) {
    let authority = Authority::new();
    let strict = authority.tls(authority.sign(rig.ip)).unwrap().client_name("member.test").unwrap();
    let server = rig.builder("server").tls(strict).bind().unwrap();
    let dial = |name: &str| {
        let client = rig.builder(name).tls(authority.tls(authority.sign(name)).unwrap());
        let client = client.bind().unwrap();
        client.connect("server", server.local_addr()).unwrap();
        client
    };
    let stranger = dial("web.test");
    expect_tls(refused(&server), "not valid for name \"member.test\"");
    expect_tls(refused(&stranger), "alert");
    let _member = dial("member.test");
    assert_eq!(connected(&server), "member.test");
    assert_eq!(server.counters().connects, 1);
}

fn each_side_learns_the_names_in_the_other_certificate(rig: Rig) {
    let authority = Authority::new();
    let tls = |name| authority.tls(authority.sign(name)).unwrap().server_name("b.test").unwrap();
    let a = rig.builder("a").tls(tls("a.test")).bind().unwrap();
    let b = rig.builder("b").tls(tls("b.test")).bind().unwrap();
    a.connect("b", b.local_addr()).unwrap();
    assert_eq!([verified_names(&a), verified_names(&b)], [["b.test"], ["a.test"]]);

    let (plain, _other) = rig.pair();
    assert!(verified_names(&plain).is_empty());
}

fn new_connections_use_the_files_as_they_are_now(rig: Rig) {
    let directory = tempfile::tempdir().unwrap();
    let [ca, chain, key] = ["ca.pem", "cert.pem", "key.pem"].map(|it| directory.path().join(it));
    let missing = Tls::from_files(&ca, &chain, &key).unwrap_err().to_string();
    assert!(missing.contains(ca.to_str().unwrap()), "{missing}");

    // The files are saved as an editor on Windows saves them.
    let save = |path, text: &str| fs::write(path, format!("\u{feff}{text}").replace('\n', "\r\n"));
    let install = |authority: &Authority| {
        let signed = authority.sign("cluster.test");
        save(&ca, &authority.0.pem()).unwrap();
        save(&chain, &signed.0).unwrap();
        save(&key, &signed.1).unwrap();
    };
    let bind = |name: &str, tls: Tls| {
        let tls = tls.server_name("cluster.test").unwrap().client_name("cluster.test").unwrap();
        rig.builder(name).tls(tls).bind().unwrap()
    };
    let (old, new) = (Authority::new(), Authority::new());
    install(&old);
    let hub = bind("hub", Tls::from_files(&ca, &chain, &key).unwrap());
    let caller = |name, authority: &Authority, certified| {
        let caller = bind(name, authority.tls(authority.sign(certified)).unwrap());
        caller.connect("hub", hub.local_addr()).unwrap();
        caller
    };
    assert_eq!(connected(&caller("before", &old, "cluster.test")), "hub");

    // Half of a renewal leaves the old set in use.
    save(&key, &new.sign("cluster.test").1).unwrap();
    assert_eq!(connected(&caller("during", &old, "cluster.test")), "hub");
    assert!(log().contains("keeping the earlier certificates"));

    install(&new);
    assert_eq!(connected(&caller("after", &new, "cluster.test")), "hub");
    expect_tls(refused(&caller("stale", &old, "cluster.test")), "invalid peer certificate");
    expect_tls(refused(&caller("stranger", &new, "web.test")), "alert");
    let dialled = bind("dialled", new.tls(new.sign("cluster.test")).unwrap());
    hub.connect("dialled", dialled.local_addr()).unwrap();
    assert_eq!(connected(&dialled), "hub");
}

fn a_server_learns_its_clients_verified_names_and_keeps_their_names_apart(rig: Rig) {
    let authority = Authority::new();
    let settings = |host: &str| rig.sessions().tls(authority.tls(authority.sign(host)).unwrap());
    let listener = Listener::bind_with(rig.any_port(), settings(&rig.ip.to_string())).unwrap();
    let connect = |settings| Session::connect_with(listener.local_addr(), settings);
    let sessions = ["one.test", "two.test"].map(|host| {
        let client = connect(settings(host).name("till")).unwrap();
        let served = listener.accept().unwrap();
        assert_eq!(served.handle.verified_names(), [host]);
        (client, served)
    });
    for (mut client, mut served) in sessions {
        stream(&mut client.writer, &mut served.reader, 0..10, 100_000);
    }
    let stranger = authority.tls(Authority::new().sign("one.test")).unwrap();
    let refused = connect(rig.sessions().tls(stranger));
    assert!(matches!(refused, Err(Error::Refused { reason: Refusal::Tls(_), .. })), "{refused:?}");
}
