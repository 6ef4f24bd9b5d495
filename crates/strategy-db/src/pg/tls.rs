//! TLS, with the meaning that psql gives to `sslmode`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use postgres::config::SslMode;
use retake_sandbox_core::{Error, Result, text};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature,
        verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{Certificate, der::Decode};

use super::settings::{Settings, in_home, invalid};

/// The id of the extension in which a certificate lists its names.
const SUBJECT_ALT_NAME: &str = "2.5.29.17";
const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub(super) struct Tls {
    pub(super) mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
}

pub(super) fn configure(settings: &Settings) -> Result<Tls> {
    let connector = MakeRustlsConnect::new(client_config(settings)?);
    Ok(Tls { mode: mode(settings)?, connector })
}

/// The `sslmode` that is given, or else the one that is implied.
pub(super) fn sslmode(settings: &Settings) -> &str {
    let usual = if uses_system_roots(settings) { "verify-full" } else { "prefer" };
    settings.sslmode().unwrap_or(usual)
}

pub(super) fn mode(settings: &Settings) -> Result<SslMode> {
    let sslmode = sslmode(settings);
    if !MODES.contains(&sslmode) {
        return Err(invalid(
            format!("unknown sslmode `{sslmode}`"),
            text::choices(sslmode, &MODES),
        ));
    }
    let is_unix_socket = settings.part("host").starts_with('/');
    Ok(match sslmode {
        _ if is_unix_socket => SslMode::Disable,
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        _ => SslMode::Require,
    })
}

#[allow(
    deprecated,
    reason = "it lacks only post-quantum key exchange, and is far quicker to build"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) fn client_config(settings: &Settings) -> Result<ClientConfig> {
    let provider = provider();
    let verifier = Verifier {
        roots: trusted_roots(settings)?,
        checks_name: sslmode(settings) == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let failed = |cause: rustls::Error| -> Error {
        invalid("cannot set up TLS", "Check `sslcert` and `sslkey`.").with_source(cause)
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let certificate_file = file_for(settings, "sslcert", ".postgresql/postgresql.crt");
    let key_file = file_for(settings, "sslkey", ".postgresql/postgresql.key");
    if certificate_file.exists() && mode(settings)? != SslMode::Disable {
        let chain = read_certificates(&certificate_file)?;
        let key = PrivateKeyDer::from_pem_file(&key_file)
            .map_err(|cause| unreadable(&key_file, &cause))?;
        builder.with_client_auth_cert(chain, key).map_err(failed)
    } else {
        Ok(builder.with_no_client_auth())
    }
}

fn uses_system_roots(settings: &Settings) -> bool {
    settings.get("sslrootcert") == Some("system")
}

/// The certificates that the server's is checked against. With the `sslmode` `require`, it is
/// checked only if there is a file of them.
pub(super) fn trusted_roots(settings: &Settings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    if mode(settings)? != SslMode::Require {
        return Ok(None);
    }
    if uses_system_roots(settings) {
        return Ok(Some(rustls_native_certs::load_native_certs().certs));
    }
    let file = root_file(settings);
    if sslmode(settings) == "require" && !file.exists() {
        return Ok(None);
    }
    read_certificates(&file).map(Some)
}

pub(super) fn root_file(settings: &Settings) -> PathBuf {
    file_for(settings, "sslrootcert", ".postgresql/root.crt")
}

/// The file that the parameter `key` names, or else `usual` in the home directory.
fn file_for(settings: &Settings, key: &str, usual: &str) -> PathBuf {
    match settings.get(key) {
        Some(path) => PathBuf::from(path),
        None => in_home(usual),
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unreadable(path, &cause))
}

fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    let hint = "Check `sslrootcert`, `sslcert` and `sslkey`. \
                `sslrootcert=system` trusts the usual authorities.";
    invalid(format!("cannot use {} for TLS", text::path(path)), hint).with_source(cause.to_string())
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted and the server is taken on trust.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let fields = Certificate::from_der(certificate).ok().map(|found| found.tbs_certificate);
        // PostgreSQL's manual has servers use a self-signed certificate, and clients trust just that.
        let is_current = fields.as_ref().is_some_and(|fields| {
            now.as_secs() <= fields.validity.not_after.to_unix_duration().as_secs()
        });
        if !(is_current && roots.contains(certificate)) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &store,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        // The common name counts only in a certificate that lists no other names.
        let has_common_name = fields.is_some_and(|fields| {
            let lists_names = fields
                .extensions
                .iter()
                .flatten()
                .any(|extension| extension.extn_id.to_string() == SUBJECT_ALT_NAME);
            !lists_names
                && fields.subject.0.iter().any(|part| {
                    part.to_string().eq_ignore_ascii_case(&format!("CN={}", name.to_str()))
                })
        });
        if self.checks_name && !has_common_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
