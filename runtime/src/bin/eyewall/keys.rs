//! `eyewall keys`: makes the keys that a topology's hosts share.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use eyewall_runtime::{Result, TLS_NAME};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

/// Writes all three files or none, and never replaces one.
pub fn write(folder: &Path) -> Result {
    let files = generate()?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|error| format!("cannot make the folder {folder:?}: {error}"))?;

    let mut created = Vec::new();
    let written = files.iter().try_for_each(|(name, mode, pem)| {
        let path = folder.join(name);
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => format!("{path:?} exists; keys are never replaced"),
            _ => format!("cannot write {path:?}: {error}"),
        };
        let file = File::options().write(true).create_new(true).mode(*mode).open(&path);
        let mut file = file.map_err(explain)?;
        created.push(path.clone());
        file.write_all(pem.as_bytes()).and_then(|()| file.sync_all()).map_err(explain)
    });
    if written.is_err() {
        created.iter().for_each(|path| drop(fs::remove_file(path)));
    }
    Ok(written?)
}

/// Each file's name, mode and text. The authority's key is not among them, so that nobody can ever
/// sign another certificate that the hosts would trust.
fn generate() -> Result<[(&'static str, u32, String); 3]> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Eyewall authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut host = CertificateParams::new([TLS_NAME.to_owned()])?;
    host.distinguished_name.push(DnType::CommonName, TLS_NAME);
    host.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    host.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    host.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok([
        ("ca.pem", 0o644, authority.pem()),
        ("cert.pem", 0o644, host.signed_by(&key, &authority)?.pem()),
        ("key.pem", 0o600, key.serialize_pem()),
    ])
}
