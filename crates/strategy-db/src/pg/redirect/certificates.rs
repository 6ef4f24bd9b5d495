//! The certificates with which the relay answers a client that wants TLS.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use retake_sandbox_core::{Error, ErrorKind, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

/// What signs the relay's certificates. Both parts are in PEM.
#[derive(Serialize, Deserialize)]
pub(super) struct Authority {
    pub(super) certificate: String,
    key: String,
}

/// A server's certificate with its key.
pub(super) struct Identity {
    pub(super) certificate: CertificateDer<'static>,
    pub(super) key: PrivateKeyDer<'static>,
}

impl Authority {
    pub(super) fn generate() -> Result<Self> {
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = authority_parameters().self_signed(&key).map_err(failed)?;
        Ok(Self { certificate: certificate.pem(), key: key.serialize_pem() })
    }

    /// A certificate for these host names and IP addresses.
    pub(super) fn issue(&self, hosts: Vec<String>) -> Result<Identity> {
        let own_key = KeyPair::from_pem(&self.key).map_err(failed)?;
        let issuer = Issuer::new(authority_parameters(), own_key);
        let mut parameters = CertificateParams::new(hosts).map_err(failed)?;
        parameters.distinguished_name.push(DnType::CommonName, "retake relay");
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checks want it.
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = parameters.signed_by(&key, &issuer).map_err(failed)?;
        Ok(Identity { certificate: certificate.into(), key: key.into() })
    }
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "retake relay authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

fn failed(cause: rcgen::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot make a certificate for the way to the sandbox")
        .with_source(cause)
}
