//! The packets with which a client opens a connection.

use std::io::Read;

use postgres::error::SqlState;

use super::{
    failure::{Failure, RelayResult},
    message::{LENGTH_SIZE, body_size, length_of, split_text},
};
use crate::pg::server::APPLICATION;

/// The server's own limit.
const MAX_PACKET_SIZE: usize = 10_000;
const CANCEL_CODE: u32 = 80_877_102;
const TLS_CODE: u32 = 80_877_103;
const GSS_CODE: u32 = 80_877_104;
const MAJOR_VERSION: u32 = 3;
/// The whole packet: its length and its code.
pub(super) const TLS_REQUEST: [u8; 8] = (8 << 32 | TLS_CODE as u64).to_be_bytes();

pub(super) enum Packet {
    TlsRequest,
    GssRequest,
    /// The whole packet. The length of its key depends on the protocol's version.
    Cancel(Vec<u8>),
    Startup(Startup),
}

impl Packet {
    pub(super) fn read(client: &mut impl Read) -> RelayResult<Self> {
        let malformed = || Failure::malformed("the startup packet");
        let mut length = [0; LENGTH_SIZE];
        client.read_exact(&mut length)?;
        let mut body = vec![0; body_size(length, MAX_PACKET_SIZE).ok_or_else(malformed)?];
        client.read_exact(&mut body)?;
        let (code, rest) = body.split_first_chunk().ok_or_else(malformed)?;
        match u32::from_be_bytes(*code) {
            TLS_CODE => Ok(Self::TlsRequest),
            GSS_CODE => Ok(Self::GssRequest),
            CANCEL_CODE => Ok(Self::Cancel([&length[..], &body].concat())),
            version if version >> 16 == MAJOR_VERSION => {
                Startup::parse(version, rest).map(Self::Startup).ok_or_else(malformed)
            }
            version => Err(Failure::refused(
                &SqlState::FEATURE_NOT_SUPPORTED,
                &format!("cannot relay protocol {}.{}", version >> 16, version & 0xffff),
            )),
        }
    }
}

/// Who connects, to which database, and with which settings.
pub(super) struct Startup {
    version: u32,
    parameters: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Startup {
    fn parse(version: u32, mut bytes: &[u8]) -> Option<Self> {
        let mut parameters = Vec::new();
        loop {
            let (name, rest) = split_text(bytes)?;
            if name.is_empty() {
                return rest.is_empty().then_some(Self { version, parameters });
            }
            let (value, rest) = split_text(rest)?;
            parameters.push((name.to_vec(), value.to_vec()));
            bytes = rest;
        }
    }

    /// Of a parameter that is given twice, the server takes the last value.
    fn get(&self, name: &str) -> &[u8] {
        let last = self.parameters.iter().rfind(|(given, _)| given == name.as_bytes());
        last.map_or(&[], |(_, value)| value)
    }

    pub(super) fn user(&self) -> &[u8] {
        self.get("user")
    }

    pub(super) fn database(&self) -> &[u8] {
        match self.get("database") {
            [] => self.user(),
            name => name,
        }
    }

    /// Leaves `name` as the only database, so that no reader of the packet can take another.
    pub(super) fn set_database(&mut self, name: Vec<u8>) {
        self.parameters.retain(|(given, _)| given != b"database");
        self.parameters.push((b"database".to_vec(), name));
    }

    /// Whether retake itself connects, as `retake` or with a word after that.
    pub(super) fn is_retake(&self) -> bool {
        let first_word = self.get("application_name").split(|byte| *byte == b' ').next();
        first_word == Some(APPLICATION.as_bytes())
    }

    /// Whether it may ask for physical replication, which reads all of the server's databases.
    pub(super) fn is_for_whole_server(&self) -> bool {
        let value = self.get("replication").to_ascii_lowercase();
        !matches!(&value[..], b"" | b"database" | b"false" | b"off" | b"no" | b"0")
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut body = self.version.to_be_bytes().to_vec();
        for text in self.parameters.iter().flat_map(|(name, value)| [name, value]) {
            body.extend(text);
            body.push(0);
        }
        body.push(0);
        [&length_of(&body)[..], &body].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_3_2: u32 = 0x3_0002;

    fn packet(code: u32, rest: &str) -> Vec<u8> {
        let body = [&code.to_be_bytes(), rest.as_bytes()].concat();
        [&length_of(&body)[..], &body].concat()
    }

    fn startup(parameters: &str) -> Startup {
        Startup::parse(VERSION_3_2, parameters.as_bytes()).unwrap()
    }

    #[test]
    fn the_database_is_the_last_one_given_or_else_the_user() {
        assert_eq!(startup("user\0me\0\0").database(), b"me");
        assert_eq!(startup("database\0a\0user\0me\0database\0b\0\0").database(), b"b");
        assert_eq!(startup("database\0a\0user\0me\0database\0\0\0").database(), b"me");
    }

    #[test]
    fn a_new_database_replaces_all_others_and_the_rest_stays() {
        let mut startup = startup("database\0a\0replication\0database\0database\0b\0_pq_.x\0y\0\0");
        assert!(!startup.is_for_whole_server());
        startup.set_database(b"c".to_vec());
        let expected = packet(VERSION_3_2, "replication\0database\0_pq_.x\0y\0database\0c\0\0");
        assert_eq!(startup.encode(), expected);
    }

    #[test]
    fn a_cancel_request_keeps_a_key_of_any_length() {
        let sent = packet(CANCEL_CODE, &"k".repeat(260));
        assert!(matches!(Packet::read(&mut &sent[..]), Ok(Packet::Cancel(kept)) if kept == sent));
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        for sent in [
            packet(0x2_0000, "shop"),
            packet(VERSION_3_2, "user\0me\0"),
            packet(VERSION_3_2, "user\0me\0\0database\0shop\0\0"),
            b"GET / HTTP/1.1\r\n".to_vec(),
            vec![0, 0, 0, 3],
            vec![0, 0, 0, 4],
        ] {
            assert!(matches!(Packet::read(&mut &sent[..]), Err(Failure::Refused(_))), "{sent:?}");
        }
    }

    #[test]
    fn retake_is_known_by_its_first_word() {
        assert!(startup("application_name\0retake sql\0\0").is_retake());
        assert!(!startup("application_name\0retaken\0\0").is_retake());
    }
}
