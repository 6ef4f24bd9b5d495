//! Following the messages that a client sends, to find those that carry SQL.
//!
//! Those are held back until they are whole. All others stream through, whatever their size.

use std::io::{self, ErrorKind};

use super::message::{HEADER_SIZE, Message, body_size, split_text};

const QUERY: u8 = b'Q';
const PARSE: u8 = b'P';
/// The server's own limit.
const MAX_BODY_SIZE: usize = 1 << 30;

/// Gives the SQL that the server gets, if that is not what the client has sent.
pub(super) type RewriteSql<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<u8>>;

pub(super) struct ClientMessages<'a> {
    rewrite: RewriteSql<'a>,
    /// The start of a header, or of a message with SQL.
    held: Vec<u8>,
    /// How many bytes are still to come of a message that streams through.
    streaming: usize,
}

impl<'a> ClientMessages<'a> {
    pub(super) fn new(rewrite: RewriteSql<'a>) -> Self {
        Self { rewrite, held: Vec::new(), streaming: 0 }
    }

    /// Takes the next `chunk` of the client's bytes, and calls `send` with what can go on.
    pub(super) fn pass(
        &mut self,
        chunk: &[u8],
        send: &mut impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.held.is_empty() {
            let used = self.pass_what_is_ready(chunk, send)?;
            self.held.extend_from_slice(&chunk[used..]);
        } else {
            let mut held = std::mem::take(&mut self.held);
            held.extend_from_slice(chunk);
            let used = self.pass_what_is_ready(&held, send)?;
            self.held = if used == 0 { held } else { held[used..].to_vec() };
        }
        Ok(())
    }

    /// Returns how many of the `bytes` have gone on. Messages that stay as they are go together.
    fn pass_what_is_ready(
        &mut self,
        bytes: &[u8],
        send: &mut impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<usize> {
        let mut sent = 0;
        let mut position = 0;
        loop {
            let streamed = self.streaming.min(bytes.len() - position);
            self.streaming -= streamed;
            position += streamed;
            let Some((&[tag, length @ ..], rest)) =
                bytes[position..].split_first_chunk::<HEADER_SIZE>()
            else {
                break;
            };
            let size = body_size(length, MAX_BODY_SIZE).ok_or_else(|| {
                io::Error::new(ErrorKind::InvalidData, "a client's message has an invalid length")
            })?;
            if tag != QUERY && tag != PARSE {
                self.streaming = HEADER_SIZE + size;
                continue;
            }
            let Some(body) = rest.get(..size) else { break };
            let end = position + HEADER_SIZE + size;
            if let Some(body) = self.rewritten(tag, body) {
                send(&bytes[sent..position])?;
                send(&Message { tag, body }.encode())?;
                sent = end;
            }
            position = end;
        }
        send(&bytes[sent..position])?;
        Ok(position)
    }

    /// The new body, if it changes. The server refuses one whose texts have no end.
    fn rewritten(&self, tag: u8, body: &[u8]) -> Option<Vec<u8>> {
        let from_sql = if tag == PARSE { split_text(body)?.1 } else { body };
        let statement_name = &body[..body.len() - from_sql.len()];
        let (sql, parameter_types) = split_text(from_sql)?;
        Some([statement_name, &(self.rewrite)(sql)?, &[0], parameter_types].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(name: &str) -> Vec<u8> {
        let messages = [
            (QUERY, "SELECT 1\0".to_owned()),
            (QUERY, format!("{name}\0")),
            (b'd', "Q\0\0\0\x09shop\0".to_owned()),
            (b'S', String::new()),
            (PARSE, format!("shop\0{name}\0\0\0")),
            (b'X', String::new()),
        ];
        messages.map(|(tag, body)| Message { tag, body: body.into_bytes() }.encode()).concat()
    }

    fn passed(bytes: &[u8], chunk_size: usize) -> io::Result<Vec<u8>> {
        let rewrite = |sql: &[u8]| (sql == b"shop").then(|| b"sandbox".to_vec());
        let mut messages = ClientMessages::new(&rewrite);
        let mut sent = Vec::new();
        for chunk in bytes.chunks(chunk_size) {
            messages.pass(chunk, &mut |bytes| io::Write::write_all(&mut sent, bytes))?;
        }
        Ok(sent)
    }

    #[test]
    fn only_sql_is_rewritten_however_the_bytes_arrive() {
        let bytes = stream("shop");
        for chunk_size in 1..=bytes.len() {
            assert_eq!(passed(&bytes, chunk_size).unwrap(), stream("sandbox"), "{chunk_size}");
        }
    }

    #[test]
    fn an_impossible_length_ends_the_connection() {
        assert!(passed(b"Q\0\0\0\x03", 5).is_err());
        assert!(passed(b"d\xff\xff\xff\xff", 5).is_err());
    }
}
