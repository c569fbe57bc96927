//! `eyewall keys`: creates the TLS keys that a topology's hosts share.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use eyewall_runtime::{Result, TLS_NAME};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

struct PemFile {
    name: &'static str,
    mode: u32,
    text: String,
}

/// Writes all three files or none, and never replaces a file.
pub fn create(directory: &Path) -> Result {
    let files = generate()?;
    let result = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    result.map_err(|error| format!("cannot create the directory {directory:?}: {error}"))?;

    let mut created = Vec::new();
    for file in &files {
        let path = directory.join(file.name);
        let Err(error) = write_new(&path, file, &mut created) else { continue };
        for path in &created {
            let _ = fs::remove_file(path);
        }
        return Err(match error.kind() {
            io::ErrorKind::AlreadyExists => {
                format!("{path:?} exists; keys are never replaced").into()
            }
            _ => format!("cannot write {path:?}: {error}").into(),
        });
    }
    Ok(())
}

/// Writes a file that must not exist yet. Its path is added to `created` even if the write fails.
fn write_new(path: &Path, pem: &PemFile, created: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(pem.mode).open(path)?;
    created.push(path.to_owned());
    file.write_all(pem.text.as_bytes())?;
    file.sync_all()
}

/// Generates an authority and one certificate for all hosts. The authority's key is discarded, so
/// nobody can sign another certificate that the hosts would trust.
fn generate() -> Result<[PemFile; 3]> {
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
        PemFile { name: "ca.pem", mode: 0o644, text: authority.pem() },
        PemFile { name: "cert.pem", mode: 0o644, text: host.signed_by(&key, &authority)?.pem() },
        PemFile { name: "key.pem", mode: 0o600, text: key.serialize_pem() },
    ])
}
