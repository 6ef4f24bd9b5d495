//! Splitting a tar stream into its entries.
//!
//! The `tar` crate's own reader takes a pax header apart at newlines, which a name or an extended
//! attribute may hold. This one goes by the length that each record gives.

use std::io::{self, Read};

use tar::{EntryType, Header};

const BLOCK_SIZE: u64 = 512;
/// Far more than the longest path and all of a file's extended attributes.
const MAX_EXTENSION_SIZE: u64 = 16 << 20;

/// Starts the key of a pax record that holds an extended attribute.
pub(super) const XATTR_PREFIX: &str = "SCHILY.xattr.";

/// One pax record.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

/// An entry's header, with the extensions that came before it.
pub(crate) struct Entry {
    pub(crate) header: Header,
    pub(crate) records: Vec<Record>,
}

impl Entry {
    fn record(&self, key: &str) -> Option<&[u8]> {
        let found = self.records.iter().rfind(|record| record.key == key.as_bytes());
        found.map(|record| record.value.as_slice())
    }

    fn number(&self, key: &str, in_header: fn(&Header) -> io::Result<u64>) -> io::Result<u64> {
        match self.record(key) {
            Some(digits) => decimal(digits),
            None => in_header(&self.header),
        }
    }

    pub(crate) fn path(&self) -> Vec<u8> {
        self.record("path").map_or_else(|| self.header.path_bytes().into_owned(), Vec::from)
    }

    pub(crate) fn link_target(&self) -> Vec<u8> {
        let in_header = || self.header.link_name_bytes().unwrap_or_default().into_owned();
        self.record("linkpath").map_or_else(in_header, Vec::from)
    }

    pub(crate) fn size(&self) -> io::Result<u64> {
        self.number("size", Header::entry_size)
    }

    /// The user and the group.
    pub(crate) fn owner(&self) -> io::Result<(u32, u32)> {
        Ok((self.number("uid", Header::uid)? as u32, self.number("gid", Header::gid)? as u32))
    }
}

/// The entries of a stream. Reading from this gives the content of the latest.
pub(crate) struct Entries<'a> {
    content: io::Take<&'a mut dyn Read>,
    padding: u64,
}

impl<'a> Entries<'a> {
    pub(crate) fn new(stream: &'a mut dyn Read) -> Self {
        Self { content: stream.take(0), padding: 0 }
    }

    pub(crate) fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let mut records = Vec::new();
        while let Some(header) = self.next_header()? {
            match header.entry_type() {
                EntryType::XHeader => records.extend(parse_records(&self.extension(&header)?)?),
                EntryType::GNULongName => records.push(self.long_name(&header, "path")?),
                EntryType::GNULongLink => records.push(self.long_name(&header, "linkpath")?),
                EntryType::XGlobalHeader => self.begin_content(header.entry_size()?),
                _ => {
                    let entry = Entry { header, records };
                    self.begin_content(entry.size()?);
                    return Ok(Some(entry));
                }
            }
        }
        if records.is_empty() { Ok(None) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn next_header(&mut self) -> io::Result<Option<Header>> {
        let unread = self.content.limit().saturating_add(std::mem::take(&mut self.padding));
        self.content.set_limit(unread);
        if io::copy(&mut self.content, &mut io::sink())? != unread {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut block = Vec::new();
        self.content.set_limit(BLOCK_SIZE);
        match self.content.read_to_end(&mut block)? as u64 {
            0 => return Ok(None),
            BLOCK_SIZE => {}
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        }
        if block.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        let mut header = Header::from_byte_slice(&block).clone();
        let claimed = header.cksum()?;
        header.set_cksum();
        if header.cksum()? != claimed {
            return Err(malformed("a tar header has a wrong checksum"));
        }
        Ok(Some(header))
    }

    fn begin_content(&mut self, size: u64) {
        self.content.set_limit(size);
        self.padding = (BLOCK_SIZE - size % BLOCK_SIZE) % BLOCK_SIZE;
    }

    fn extension(&mut self, header: &Header) -> io::Result<Vec<u8>> {
        let size = header.entry_size()?;
        if size > MAX_EXTENSION_SIZE {
            return Err(malformed("a tar extension is too long"));
        }
        self.begin_content(size);
        let mut bytes = vec![0; size as usize];
        self.content.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn long_name(&mut self, header: &Header, key: &str) -> io::Result<Record> {
        let mut value = self.extension(header)?;
        value.pop_if(|last| *last == 0);
        Ok(Record { key: key.into(), value })
    }
}

impl Read for Entries<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read(buffer)
    }
}

/// Each record is `LENGTH KEY=VALUE` and a newline, and its length counts all of that.
fn parse_records(mut bytes: &[u8]) -> io::Result<Vec<Record>> {
    let wrong = || malformed("a pax record is malformed");
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let space = bytes.iter().position(|byte| *byte == b' ').ok_or_else(wrong)?;
        let length = decimal(&bytes[..space])? as usize;
        let line = bytes.get(space + 1..length).and_then(|line| line.strip_suffix(b"\n"));
        let line = line.ok_or_else(wrong)?;
        let equals = line.iter().position(|byte| *byte == b'=').ok_or_else(wrong)?;
        records.push(Record { key: line[..equals].to_vec(), value: line[equals + 1..].to_vec() });
        bytes = &bytes[length..];
    }
    Ok(records)
}

fn decimal(digits: &[u8]) -> io::Result<u64> {
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    number.ok_or_else(|| malformed("a pax record has a malformed number"))
}

fn malformed(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_in_the_form_of_gnu_tar_are_read_whole() {
        let (name, target) = ("n".repeat(300), "t".repeat(300));
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_link(&mut header, &name, &target).unwrap();
        let bytes = archive.into_inner().unwrap();
        let mut stream = bytes.as_slice();
        let entry = Entries::new(&mut stream).next_entry().unwrap().unwrap();
        assert_eq!([entry.path(), entry.link_target()], [name.as_bytes(), target.as_bytes()]);
    }

    #[test]
    fn a_record_ends_where_its_length_says() {
        let records = parse_records(b"19 path=a\n8 uid=7\n\n8 gid=9\n").unwrap();
        let record = |key: &str, value: &str| Record { key: key.into(), value: value.into() };
        assert_eq!(records, [record("path", "a\n8 uid=7\n"), record("gid", "9")]);
        for wrong in ["0 a=b\n", "9 a=b\n", "5 a=b\n", "6 abc\n", "a=b\n", "x a=b\n"] {
            assert!(parse_records(wrong.as_bytes()).is_err(), "{wrong}");
        }
    }
}
