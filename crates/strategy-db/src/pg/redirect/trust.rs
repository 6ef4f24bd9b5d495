//! Having commands that check the server's certificate accept the relay's.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use retake_sandbox_core::{IoContext, Result, SandboxRecord, Url};
use retake_store::{fault, read_note, replace_file, require_note};
use rustls::pki_types::CertificateDer;
use tempfile::NamedTempFile;

use super::{certificates::Authority, route::sandbox_name};
use crate::pg::{settings::Settings, tls};

/// It is beside the sandboxes' directories. The relay shows its certificate before it knows which
/// database is wanted, so all of a plan's databases share one authority.
const AUTHORITY_FILE: &str = "postgres-authority.json";
const BUNDLE_FILE: &str = "root-certificates.pem";
/// How many bytes make one line of PEM.
const PEM_LINE_SIZE: usize = 48;

#[derive(Default)]
pub(super) struct Trust {
    pub(super) authority: Option<Authority>,
    /// They name a file with the plan's root certificates and the authority's.
    pub(super) variables: BTreeMap<String, String>,
}

/// It is empty unless the plan checks the server's certificate: the relay must not vouch for a
/// server that it takes on trust.
pub(super) fn prepare(record: &SandboxRecord, settings: &Settings) -> Result<Trust> {
    let Some(roots) = tls::trusted_roots(settings)? else { return Ok(Trust::default()) };
    let authority = plan_authority(&record.state_dir.with_file_name(AUTHORITY_FILE))?;
    let mut bundle = authority.certificate.clone();
    bundle.extend(roots.iter().map(as_pem));
    let path = record.state_dir.join(BUNDLE_FILE);
    if !fs::read(&path).is_ok_and(|stored| stored == bundle.as_bytes()) {
        replace_file(&path, bundle.as_bytes())?;
    }
    let variables = variables(record, settings, &path.to_string_lossy());
    Ok(Trust { authority: Some(authority), variables })
}

/// The authority in the file at `path`. Of two commands that make it at once, the first one wins.
fn plan_authority(path: &Path) -> Result<Authority> {
    if let Some(authority) = read_note(path)? {
        return Ok(authority);
    }
    let bytes = serde_json::to_vec(&Authority::generate()?).context("write", path)?;
    fault::point("write the relay's authority")?;
    match create_private_file(path, &bytes) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        outcome => outcome.context("write", path)?,
    }
    require_note(path)
}

fn create_private_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

fn as_pem(certificate: &CertificateDer) -> String {
    let lines: Vec<_> =
        certificate.chunks(PEM_LINE_SIZE).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn variables(
    record: &SandboxRecord,
    settings: &Settings,
    bundle: &str,
) -> BTreeMap<String, String> {
    let sslmode = tls::sslmode(settings);
    let mut for_commands = settings.clone();
    for_commands.set("sslrootcert", bundle);
    // `sslrootcert=system` implies a mode, and a file does not.
    if settings.sslmode().is_none() {
        for_commands.set("sslmode", sslmode);
    }
    let url = Url {
        secret: settings.secret.clone(),
        ..for_commands.url(&sandbox_name(record, settings))
    };
    BTreeMap::from([
        ("DATABASE_URL".to_owned(), url.expose()),
        ("PGSSLMODE".to_owned(), sslmode.to_owned()),
        ("PGSSLROOTCERT".to_owned(), bundle.to_owned()),
    ])
}
