//! Logging in over a way to the server that is encrypted.
//!
//! Most methods pass through the relay untouched. SCRAM cannot, since it is bound to the TLS
//! connection, and the client's is not the server's. The relay then checks the client's password
//! itself, and logs in with it.

use postgres::error::SqlState;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};

use super::{
    encryption,
    failure::{Failure, RelayResult},
    leg::Leg,
    message::{LENGTH_SIZE, Message, split_text},
    scram::{Challenge, ScramError},
};
use crate::pg::settings::Settings;

/// The tags of the server's requests, and of the client's answers.
const REQUEST: u8 = b'R';
const ANSWER: u8 = b'p';
/// The server says that it speaks an older protocol, before its first request.
const OLDER_PROTOCOL: u8 = b'v';

/// The kinds of request.
const CLEARTEXT_PASSWORD: u32 = 3;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub(super) struct Login<'a> {
    pub(super) client: &'a mut Leg,
    pub(super) server: &'a mut Leg,
    pub(super) settings: &'a Settings,
    pub(super) user: &'a [u8],
    /// The user's password, if the plan has it.
    pub(super) password: Option<&'a str>,
    pub(super) client_binding: Option<Vec<u8>>,
}

impl Login<'_> {
    /// Returns when the rest of the login can pass through.
    pub(super) fn run(mut self) -> RelayResult<()> {
        let mut first = Message::read(self.server)?;
        if first.tag == OLDER_PROTOCOL {
            self.client.send(&first.encode())?;
            first = Message::read(self.server)?;
        }
        let offers = |mechanism: &str| {
            let list = request_data(&first, SASL).unwrap_or_default();
            list.split(|byte| *byte == 0).any(|offered| offered == mechanism.as_bytes())
        };
        if !offers(SCRAM_SHA_256) {
            return Ok(self.client.send(&first.encode())?);
        }
        let binding = self.server_binding(offers(SCRAM_SHA_256_PLUS))?;

        if let Some(password) = self.password {
            // The client is promised no more than the relay gets from the server.
            let client_binding = self.client_binding.take().filter(|_| binding.is_some());
            let signature = self.check_client(password, client_binding.as_deref())?;
            self.log_in_to_server(password.as_bytes(), binding)?;
            self.request(SASL_FINAL, signature.as_bytes())
        } else if self.client.is_encrypted() {
            self.request(CLEARTEXT_PASSWORD, &[])?;
            let answer = self.read_answer()?;
            let (password, _) =
                split_text(&answer).ok_or_else(|| Failure::malformed("the password"))?;
            self.log_in_to_server(password, binding)
        } else if self.requires_binding() {
            Err(Failure::rejected("the plan requires channel binding, so connect with TLS"))
        } else {
            // A client without TLS binds to nothing, and takes an offer to do so for an attack.
            self.offer(&[SCRAM_SHA_256])
        }
    }

    fn requires_binding(&self) -> bool {
        self.settings.get("channel_binding") == Some("require")
    }

    /// What the relay's own login is bound to.
    fn server_binding(&self, is_offered: bool) -> RelayResult<Option<Vec<u8>>> {
        let is_wanted = is_offered && self.settings.get("channel_binding") != Some("disable");
        let certificate = self.server.peer_certificate().filter(|_| is_wanted);
        let binding = certificate.and_then(|found| encryption::channel_binding(found));
        if binding.is_none() && self.requires_binding() {
            return Err(Failure::rejected(
                "the plan requires channel binding, and the server does not offer it",
            ));
        }
        Ok(binding)
    }

    /// Has the client prove that it knows `password`. Returns the relay's proof in return.
    fn check_client(&mut self, password: &str, binding: Option<&[u8]>) -> RelayResult<String> {
        match binding {
            Some(_) => self.offer(&[SCRAM_SHA_256_PLUS, SCRAM_SHA_256])?,
            None => self.offer(&[SCRAM_SHA_256])?,
        }
        let answer = self.read_answer()?;
        let (mechanism, first) = split_text(&answer)
            .and_then(|(mechanism, rest)| Some((mechanism, rest.get(LENGTH_SIZE..)?)))
            .ok_or_else(|| self.explain(ScramError::Malformed))?;
        let challenge =
            Challenge::new(mechanism, first, binding).map_err(|error| self.explain(error))?;
        self.request(SASL_CONTINUE, challenge.message().as_bytes())?;
        let last = self.read_answer()?;
        challenge.verify(&last, password).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: ScramError) -> Failure {
        match error {
            ScramError::Malformed => Failure::malformed("the client's SCRAM message"),
            ScramError::WrongBinding => Failure::rejected("the channel binding does not match"),
            ScramError::NoRandomness => Failure::rejected("cannot get random numbers"),
            ScramError::WrongPassword => Failure::refused(
                &SqlState::INVALID_PASSWORD,
                &format!(
                    "password authentication failed for user \"{}\": \
                     it is not the password that the plan was made with",
                    String::from_utf8_lossy(self.user)
                ),
            ),
        }
    }

    fn log_in_to_server(&mut self, password: &[u8], binding: Option<Vec<u8>>) -> RelayResult<()> {
        let (mechanism, binding) = match binding {
            Some(data) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(data)),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        let failed = |cause| Failure::rejected(&format!("cannot log in to the server: {cause}"));
        let mut scram = ScramSha256::new(password, binding);
        let size = u32::try_from(scram.message().len()).unwrap_or(u32::MAX).to_be_bytes();
        let first = [mechanism.as_bytes(), &[0], &size, scram.message()].concat();
        scram.update(&self.answer_server(first, SASL_CONTINUE)?).map_err(failed)?;
        let signature = self.answer_server(scram.message().to_vec(), SASL_FINAL)?;
        scram.finish(&signature).map_err(failed)
    }

    /// Sends `body`, and returns the data of the server's next request, which must be of `kind`.
    fn answer_server(&mut self, body: Vec<u8>, kind: u32) -> RelayResult<Vec<u8>> {
        self.server.send(&Message { tag: ANSWER, body }.encode())?;
        let reply = Message::read(self.server)?;
        if reply.tag == Message::ERROR {
            return Err(Failure::Refused(reply.encode()));
        }
        let data = request_data(&reply, kind);
        data.map(<[u8]>::to_vec).ok_or_else(|| Failure::malformed("the server's SCRAM message"))
    }

    fn offer(&mut self, mechanisms: &[&str]) -> RelayResult<()> {
        self.request(SASL, format!("{}\0\0", mechanisms.join("\0")).as_bytes())
    }

    fn request(&mut self, kind: u32, data: &[u8]) -> RelayResult<()> {
        let body = [&kind.to_be_bytes(), data].concat();
        Ok(self.client.send(&Message { tag: REQUEST, body }.encode())?)
    }

    fn read_answer(&mut self) -> RelayResult<Vec<u8>> {
        match Message::read(self.client)? {
            Message { tag: ANSWER, body } => Ok(body),
            _ => Err(Failure::malformed("the answer to the request for a password")),
        }
    }
}

/// What follows the kind, if `message` is a request of that `kind`.
fn request_data(message: &Message, kind: u32) -> Option<&[u8]> {
    message.body.strip_prefix(&kind.to_be_bytes()).filter(|_| message.tag == REQUEST)
}
