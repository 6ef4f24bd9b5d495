//! The server's side of SCRAM-SHA-256, as in RFC 5802.

use std::num::NonZeroU32;

use base64::{Engine, engine::general_purpose::STANDARD};
use postgres_protocol::authentication::sasl::{SCRAM_SHA_256, SCRAM_SHA_256_PLUS};
use ring::{
    digest::{SHA256, SHA256_OUTPUT_LEN, digest},
    hmac, pbkdf2,
    rand::{SecureRandom, SystemRandom},
};
use subtle::ConstantTimeEq;

/// PostgreSQL's default, and the least that some clients accept.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const RANDOM_SIZE: usize = 18;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ScramError {
    Malformed,
    WrongBinding,
    WrongPassword,
    NoRandomness,
}

/// An exchange that waits for the client's proof.
pub(super) struct Challenge {
    /// The client's first message, without the header that speaks of channel binding.
    client_first: String,
    /// How the client's last message must begin.
    expected_binding: String,
    nonce: String,
    salt: [u8; RANDOM_SIZE],
}

impl Challenge {
    /// Answers the client's `first` message. With a `binding`, both mechanisms were offered.
    pub(super) fn new(
        mechanism: &[u8],
        first: &[u8],
        binding: Option<&[u8]>,
    ) -> Result<Self, ScramError> {
        let first = str::from_utf8(first).map_err(|_| ScramError::Malformed)?;
        let (flag, client_first) = first.split_once(",,").ok_or(ScramError::Malformed)?;
        let bound_to = match (str::from_utf8(mechanism), flag, binding) {
            (Ok(SCRAM_SHA_256_PLUS), "p=tls-server-end-point", Some(data)) => data,
            // With `y`, the client would have bound its login and has seen no offer.
            (Ok(SCRAM_SHA_256), "n", _) | (Ok(SCRAM_SHA_256), "y", None) => &[],
            _ => return Err(ScramError::WrongBinding),
        };
        let client_nonce = attribute(client_first, 1, "r=")?;
        Ok(Self {
            client_first: client_first.to_owned(),
            expected_binding: STANDARD.encode([flag.as_bytes(), b",,", bound_to].concat()),
            nonce: format!("{client_nonce}{}", STANDARD.encode(random_bytes()?)),
            salt: random_bytes()?,
        })
    }

    pub(super) fn message(&self) -> String {
        format!("r={},s={},i={ITERATIONS}", self.nonce, STANDARD.encode(self.salt))
    }

    /// Checks the client's `last` message, and returns the server's.
    pub(super) fn verify(&self, last: &[u8], password: &str) -> Result<String, ScramError> {
        let last = str::from_utf8(last).map_err(|_| ScramError::Malformed)?;
        let (signed, proof) = last.rsplit_once(",p=").ok_or(ScramError::Malformed)?;
        let proof = STANDARD.decode(proof).map_err(|_| ScramError::Malformed)?;
        if attribute(signed, 0, "c=")? != self.expected_binding {
            return Err(ScramError::WrongBinding);
        }
        if attribute(signed, 1, "r=")? != self.nonce {
            return Err(ScramError::Malformed);
        }

        let salted = self.salted(password);
        let transcript = format!("{},{},{signed}", self.client_first, self.message());
        let client_key = sign(&salted, "Client Key");
        let signature = sign(digest(&SHA256, client_key.as_ref()).as_ref(), &transcript);
        let expected: Vec<u8> =
            client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        if !bool::from(expected.ct_eq(&proof)) {
            return Err(ScramError::WrongPassword);
        }
        let server_key = sign(&salted, "Server Key");
        Ok(format!("v={}", STANDARD.encode(sign(server_key.as_ref(), &transcript))))
    }

    fn salted(&self, password: &str) -> [u8; SHA256_OUTPUT_LEN] {
        // PostgreSQL takes a password that cannot be normalised as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = [0; SHA256_OUTPUT_LEN];
        let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
        pbkdf2::derive(algorithm, ITERATIONS, &self.salt, password.as_bytes(), &mut salted);
        salted
    }
}

/// The value of the attribute at `position`, which must begin with `prefix`.
fn attribute<'a>(message: &'a str, position: usize, prefix: &str) -> Result<&'a str, ScramError> {
    let attribute = message.split(',').nth(position);
    attribute.and_then(|attribute| attribute.strip_prefix(prefix)).ok_or(ScramError::Malformed)
}

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

fn random_bytes() -> Result<[u8; RANDOM_SIZE], ScramError> {
    let mut bytes = [0; RANDOM_SIZE];
    SystemRandom::new().fill(&mut bytes).map_err(|_| ScramError::NoRandomness)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};

    use super::*;

    const PASSWORD: &str = "pass\u{a0}word";

    fn exchange(
        mechanism: &str,
        password: &str,
        of_client: ChannelBinding,
        of_server: Option<&[u8]>,
    ) -> Result<(), ScramError> {
        let mut client = ScramSha256::new(password.as_bytes(), of_client);
        let challenge = Challenge::new(mechanism.as_bytes(), client.message(), of_server)?;
        client.update(challenge.message().as_bytes()).unwrap();
        let signature = challenge.verify(client.message(), PASSWORD)?;
        client.finish(signature.as_bytes()).unwrap();
        Ok(())
    }

    #[test]
    fn only_the_right_password_is_accepted() {
        let attempt = |given| exchange(SCRAM_SHA_256, given, ChannelBinding::unrequested(), None);
        assert_eq!(attempt(PASSWORD), Ok(()));
        assert_eq!(attempt("other"), Err(ScramError::WrongPassword));
    }

    #[test]
    fn a_login_is_bound_to_the_certificate() {
        let attempt = |mechanism, binding| exchange(mechanism, PASSWORD, binding, Some(b"ours"));
        let bound = |data: &str| ChannelBinding::tls_server_end_point(data.into());
        assert_eq!(attempt(SCRAM_SHA_256_PLUS, bound("ours")), Ok(()));
        assert_eq!(attempt(SCRAM_SHA_256, ChannelBinding::unsupported()), Ok(()));
        assert_eq!(attempt(SCRAM_SHA_256_PLUS, bound("other")), Err(ScramError::WrongBinding));
        let downgraded = attempt(SCRAM_SHA_256, ChannelBinding::unrequested());
        assert_eq!(downgraded, Err(ScramError::WrongBinding));
    }

    #[test]
    fn a_malformed_message_is_an_error() {
        for first in ["", "n,,", "n,,n=", "n,a=me,n=,r=x"] {
            assert!(Challenge::new(SCRAM_SHA_256.as_bytes(), first.as_bytes(), None).is_err());
        }
        let challenge = Challenge::new(SCRAM_SHA_256.as_bytes(), b"n,,n=,r=x", None).unwrap();
        for last in ["", ",p=", "c=biws,r=x,p=AAAA", "c=biws,p=!"] {
            assert_eq!(challenge.verify(last.as_bytes(), PASSWORD), Err(ScramError::Malformed));
        }
    }
}
