//! Reading JSON in constant memory.
//!
//! serde_json holds each key and each wanted string whole, and gives up on half a surrogate pair,
//! which an agent written in JavaScript sends when it cuts a text short.

use std::io::{self, BufRead};

/// No key that is looked for is this long.
const MAX_KEY_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Object,
    List,
    String,
    /// A number, a boolean or null.
    Other,
}

pub(super) struct JsonStream<R>(pub(super) R);

impl<R: BufRead> JsonStream<R> {
    /// What the next value is. It stays unread.
    pub(super) fn kind(&mut self) -> io::Result<Kind> {
        Ok(match self.peek_past_spaces()? {
            b'{' => Kind::Object,
            b'[' => Kind::List,
            b'"' => Kind::String,
            _ => Kind::Other,
        })
    }

    /// Reads an object. `read_value` gets each key, and must read or skip its value.
    pub(super) fn object(
        &mut self,
        mut read_value: impl FnMut(&mut Self, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.sequence(b'{', b'}', |stream| {
            let key = stream.start_of_string(MAX_KEY_BYTES)?;
            stream.expect(b':')?;
            read_value(stream, &key)
        })
    }

    /// Reads a list. `read_item` must read or skip one value.
    pub(super) fn list(
        &mut self,
        read_item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.sequence(b'[', b']', read_item)
    }

    /// Reads a string, and keeps its first `limit` bytes.
    pub(super) fn start_of_string(&mut self, limit: usize) -> io::Result<String> {
        let mut start = Vec::new();
        self.string(|piece| extend_up_to(&mut start, piece, limit))?;
        Ok(String::from_utf8_lossy(&start).into_owned())
    }

    /// Reads a string, and hands it to `take` in pieces, with its escapes decoded.
    pub(super) fn string(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<()> {
        self.expect(b'"')?;
        // The first half of a surrogate pair waits here for the second.
        let mut units: Vec<u16> = Vec::new();
        loop {
            let buffer = self.buffer()?;
            let plain_bytes =
                buffer.iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
            if plain_bytes > 0 {
                flush_units(&mut units, &mut take);
                take(&buffer[..plain_bytes]);
                self.0.consume(plain_bytes);
            } else if self.byte()? == b'"' {
                flush_units(&mut units, &mut take);
                return Ok(());
            } else {
                let unit = self.escaped_unit()?;
                let starts_a_pair = (0xd800..0xdc00).contains(&unit);
                if starts_a_pair {
                    flush_units(&mut units, &mut take);
                    units.push(unit);
                } else {
                    units.push(unit);
                    flush_units(&mut units, &mut take);
                }
            }
        }
    }

    /// Passes over a value of any size and depth, without checking its syntax.
    pub(super) fn skip(&mut self) -> io::Result<()> {
        let mut depth: u64 = 0;
        loop {
            match self.peek_past_spaces()? {
                b',' | b'}' | b']' if depth == 0 => return Ok(()),
                b'"' => self.string(|_| {})?,
                byte => {
                    match byte {
                        b'{' | b'[' => depth += 1,
                        b'}' | b']' => depth -= 1,
                        _ => {}
                    }
                    self.0.consume(1);
                }
            }
        }
    }

    fn sequence(
        &mut self,
        opening: u8,
        closing: u8,
        mut read_one: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.expect(opening)?;
        while self.peek_past_spaces()? != closing {
            read_one(self)?;
            if self.peek_past_spaces()? != closing {
                self.expect(b',')?;
            }
        }
        self.expect(closing)
    }

    /// The UTF-16 unit that the text after a backslash stands for.
    fn escaped_unit(&mut self) -> io::Result<u16> {
        let byte = match self.byte()? {
            b'u' => {
                let digits = [self.byte()?, self.byte()?, self.byte()?, self.byte()?];
                return u16::from_str_radix(&String::from_utf8_lossy(&digits), 16)
                    .map_err(|_| io::ErrorKind::InvalidData.into());
            }
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            byte => byte,
        };
        Ok(byte.into())
    }

    fn expect(&mut self, wanted: u8) -> io::Result<()> {
        if self.peek_past_spaces()? != wanted {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.0.consume(1);
        Ok(())
    }

    fn peek_past_spaces(&mut self) -> io::Result<u8> {
        loop {
            let byte = self.buffer()?[0];
            if !byte.is_ascii_whitespace() {
                return Ok(byte);
            }
            self.0.consume(1);
        }
    }

    fn byte(&mut self) -> io::Result<u8> {
        let byte = self.buffer()?[0];
        self.0.consume(1);
        Ok(byte)
    }

    /// At least one unread byte.
    fn buffer(&mut self) -> io::Result<&[u8]> {
        match self.0.fill_buf()? {
            [] => Err(io::ErrorKind::UnexpectedEof.into()),
            buffer => Ok(buffer),
        }
    }
}

/// Decodes the UTF-16 `units` that are waiting, and hands them to `take` as UTF-8.
fn flush_units(units: &mut Vec<u16>, take: &mut impl FnMut(&[u8])) {
    if units.is_empty() {
        return;
    }
    for character in char::decode_utf16(units.drain(..)) {
        take(character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Appends as much of `piece` as keeps `bytes` within `limit`.
pub(super) fn extend_up_to(bytes: &mut Vec<u8>, piece: &[u8], limit: usize) {
    let room = limit.saturating_sub(bytes.len());
    bytes.extend_from_slice(&piece[..piece.len().min(room)]);
}
