//! Reading the structure of a saved database: which pages make up a table, and which rows a page
//! holds. The format is that of <https://sqlite.org/fileformat2.html>.

use std::collections::HashSet;

use rusqlite::ffi;

use super::{
    error::{SqliteError, SqliteResult},
    pages::SavedPages,
    virtual_file::Bytes,
};

/// Counted from 1.
pub(super) type PageNumber = u32;

const FILE_HEADER_BYTES: usize = 100;
/// The page at this offset is kept free for locks.
const LOCK_OFFSET: usize = 1 << 30;
const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

/// The pages of one saved database.
pub(super) struct Layout<'a> {
    pub(super) pages: &'a SavedPages,
    pub(super) page_bytes: usize,
    /// A page less the bytes that extensions keep at its end.
    pub(super) usable_bytes: usize,
    first_free_trunk: PageNumber,
    has_pointer_maps: bool,
}

/// What one page of a b-tree holds.
#[derive(Default)]
pub(super) struct Node {
    /// Whether its tree is that of a table with rowids.
    pub(super) has_rowids: bool,
    pub(super) children: Vec<PageNumber>,
    /// Those of its rows, if it is a leaf of such a table.
    pub(super) rowids: Vec<i64>,
    /// The first page of each value that goes on elsewhere.
    pub(super) overflows: Vec<PageNumber>,
}

fn corrupt() -> SqliteError {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), None).into()
}

/// The big-endian number of `length` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, length: usize) -> SqliteResult<u32> {
    let digits = bytes.get(offset..offset + length).ok_or_else(corrupt)?;
    Ok(digits.iter().fold(0, |value, byte| value << 8 | u32::from(*byte)))
}

/// Reads a number of one to nine bytes, and moves `offset` past it.
fn varint(bytes: &[u8], offset: &mut usize) -> SqliteResult<u64> {
    let mut value = 0;
    for length in 1..=9 {
        let byte = u64::from(*bytes.get(*offset).ok_or_else(corrupt)?);
        *offset += 1;
        value = if length == 9 { value << 8 | byte } else { value << 7 | byte & 0x7f };
        if byte < 0x80 {
            break;
        }
    }
    Ok(value)
}

impl<'a> Layout<'a> {
    pub(super) fn read(pages: &'a SavedPages) -> SqliteResult<Self> {
        let mut header = [0; FILE_HEADER_BYTES];
        pages.read(0, &mut header)?;
        let page_bytes = match number(&header, 16, 2)? {
            1 => 1 << 16,
            bytes if bytes >= 512 && bytes.is_power_of_two() => bytes as usize,
            _ => return Err(corrupt()),
        };
        Ok(Self {
            pages,
            page_bytes,
            usable_bytes: page_bytes - usize::from(header[20]),
            first_free_trunk: number(&header, 32, 4)?,
            has_pointer_maps: number(&header, 52, 4)? != 0,
        })
    }

    pub(super) fn count(&self) -> PageNumber {
        (self.pages.size() / self.page_bytes as u64) as PageNumber
    }

    pub(super) fn page(&self, page: PageNumber) -> SqliteResult<Vec<u8>> {
        if !(1..=self.count()).contains(&page) {
            return Err(corrupt());
        }
        let mut bytes = vec![0; self.page_bytes];
        self.pages.read(u64::from(page - 1) * self.page_bytes as u64, &mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn node(&self, page: PageNumber) -> SqliteResult<Node> {
        let bytes = self.page(page)?;
        let header = if page == 1 { FILE_HEADER_BYTES } else { 0 };
        let kind = bytes[header];
        let is_interior = match kind {
            INDEX_INTERIOR | TABLE_INTERIOR => true,
            INDEX_LEAF | TABLE_LEAF => false,
            _ => return Err(corrupt()),
        };
        let has_rowids = matches!(kind, TABLE_INTERIOR | TABLE_LEAF);
        let mut node = Node { has_rowids, ..Node::default() };
        let pointers = header + if is_interior { 12 } else { 8 };
        for cell in 0..number(&bytes, header + 3, 2)? as usize {
            let mut offset = number(&bytes, pointers + 2 * cell, 2)? as usize;
            if is_interior {
                node.children.push(number(&bytes, offset, 4)?);
                offset += 4;
            }
            if kind == TABLE_INTERIOR {
                continue;
            }
            let length = varint(&bytes, &mut offset)? as usize;
            if has_rowids {
                node.rowids.push(varint(&bytes, &mut offset)? as i64);
            }
            let local = self.local_bytes(length, has_rowids);
            if local < length {
                node.overflows.push(number(&bytes, offset + local, 4)?);
            }
        }
        if is_interior {
            node.children.push(number(&bytes, header + 8, 4)?);
        }
        Ok(node)
    }

    /// How much of a value of this `length` lies in its b-tree's own page.
    fn local_bytes(&self, length: usize, is_row: bool) -> usize {
        let usable = self.usable_bytes;
        let most = if is_row { usable - 35 } else { (usable - 12) * 64 / 255 - 23 };
        if length <= most {
            return length;
        }
        let least = (usable - 12) * 32 / 255 - 23;
        let filling = least + (length - least) % (usable - 4);
        if filling <= most { filling } else { least }
    }

    /// All pages of the b-tree at `root`, in order of their numbers. Only one leaf is read.
    pub(super) fn tree(&self, root: PageNumber) -> SqliteResult<Vec<PageNumber>> {
        let mut pages = vec![root];
        let mut level = 0..1;
        // All leaves are equally deep.
        while !self.node(pages[level.start])?.children.is_empty() {
            for index in level.clone() {
                pages.extend(self.node(pages[index])?.children);
                if pages.len() > self.count() as usize {
                    return Err(corrupt());
                }
            }
            level = level.end..pages.len();
        }
        pages.sort_unstable();
        Ok(pages)
    }

    /// Calls `visit` with each page of the list that starts at `first`, and with its bytes.
    fn follow(
        &self,
        first: PageNumber,
        mut visit: impl FnMut(PageNumber, &[u8]) -> SqliteResult<()>,
    ) -> SqliteResult<()> {
        let mut page = first;
        for _ in 0..=self.count() {
            if page == 0 {
                return Ok(());
            }
            let bytes = self.page(page)?;
            visit(page, &bytes)?;
            page = number(&bytes, 0, 4)?;
        }
        Err(corrupt())
    }

    /// Takes the pages of the value that overflows into `first` out of `pages`.
    pub(super) fn remove_overflow(
        &self,
        first: PageNumber,
        pages: &mut HashSet<PageNumber>,
    ) -> SqliteResult<()> {
        self.follow(first, |page, _| {
            pages.remove(&page);
            Ok(())
        })
    }

    /// Takes those that hold no data out of `pages`: the free ones, and the maps for `auto_vacuum`.
    pub(super) fn remove_unused(&self, pages: &mut HashSet<PageNumber>) -> SqliteResult<()> {
        if self.has_pointer_maps {
            let stride = (self.usable_bytes / 5 + 1) as PageNumber;
            let lock_page = (LOCK_OFFSET / self.page_bytes + 1) as PageNumber;
            for map in (2..=self.count()).step_by(stride as usize) {
                pages.remove(&if map == lock_page { map + 1 } else { map });
            }
        }
        self.follow(self.first_free_trunk, |trunk, bytes| {
            pages.remove(&trunk);
            for leaf in 0..number(bytes, 4, 4)? as usize {
                pages.remove(&number(bytes, 8 + 4 * leaf, 4)?);
            }
            Ok(())
        })
    }
}
