//! TLS, with the meaning that psql gives to `sslmode`.

use std::{path::PathBuf, sync::Arc};

use postgres::config::SslMode;
use retake_sandbox_core::{Error, Result, text};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{Certificate, der::Decode};

use super::settings::{Settings, in_home, invalid};

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub(super) fn configure(settings: &Settings) -> Result<(SslMode, MakeRustlsConnect)> {
    let uses_system = settings.get("sslrootcert") == Some("system");
    let mode = settings.sslmode().unwrap_or(if uses_system { "verify-full" } else { "prefer" });
    if !MODES.contains(&mode) {
        return Err(invalid(format!("unknown sslmode `{mode}`"), text::choices(mode, &MODES)));
    }
    let wanted = match mode {
        _ if settings.part("host").starts_with('/') => SslMode::Disable,
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        _ => SslMode::Require,
    };
    let file = |key, usual| settings.get(key).map_or_else(|| in_home(usual), PathBuf::from);
    let hint = "Check `sslrootcert`, `sslcert` and `sslkey`. \
                `sslrootcert=system` trusts the usual authorities.";
    let unreadable = |path: &PathBuf, cause: &dyn std::fmt::Display| {
        invalid(format!("cannot use {} for TLS", text::path(path)), hint)
            .with_source(cause.to_string())
    };
    let certificates = |path: &PathBuf| -> Result<Vec<CertificateDer<'static>>> {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|cause| unreadable(path, &cause))
    };
    let root_file = file("sslrootcert", ".postgresql/root.crt");
    let roots = match wanted {
        SslMode::Require if uses_system => Some(rustls_native_certs::load_native_certs().certs),
        SslMode::Require if mode != "require" || root_file.exists() => {
            Some(certificates(&root_file)?)
        }
        _ => None,
    };
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and is far quicker to build"
    )]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier {
        roots,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let failed = |cause: rustls::Error| -> Error {
        invalid("cannot set up TLS", "Check `sslcert` and `sslkey`.").with_source(cause)
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let (own, key) = (
        file("sslcert", ".postgresql/postgresql.crt"),
        file("sslkey", ".postgresql/postgresql.key"),
    );
    let config = match own.exists() && wanted != SslMode::Disable {
        true => builder
            .with_client_auth_cert(
                certificates(&own)?,
                PrivateKeyDer::from_pem_file(&key).map_err(|cause| unreadable(&key, &cause))?,
            )
            .map_err(failed)?,
        false => builder.with_no_client_auth(),
    };
    Ok((wanted, MakeRustlsConnect::new(config)))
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
        let (parsed, fields) = (
            ParsedCertificate::try_from(certificate)?,
            Certificate::from_der(certificate).ok().map(|found| found.tbs_certificate),
        );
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
                .any(|extension| extension.extn_id.to_string() == "2.5.29.17");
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
