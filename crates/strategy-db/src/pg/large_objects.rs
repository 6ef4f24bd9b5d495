//! Saving a database's large objects.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use postgres::{Client, fallible_iterator::FallibleIterator};
use retake_sandbox_core::{Error, Result};
use retake_store::{Batch, ContentWriter, Cut, tree::Content};

use super::{error::PgResult, pg_dump::Dump};

pub(super) fn exist(client: &mut Client) -> PgResult<bool> {
    Ok(client.query_one("SELECT EXISTS (SELECT FROM pg_largeobject_metadata)", &[])?.try_get(0)?)
}

/// Stores the statements that open, write and close the large objects.
pub(super) fn store_content(batch: &Batch, dump: &Dump) -> Result<Content> {
    // A line of a comment could pass for one of those statements.
    let arguments = ["--section=data", "--blobs", "--exclude-schema=*", "--no-comments"];
    dump.run(&arguments, |output: &mut dyn Read| {
        let mut writer = ContentWriter::new(batch, Cut::Content);
        for line in BufReader::new(output).split(b'\n') {
            let line = line.map_err(|cause| Error::io("read from", Path::new("pg_dump"), cause))?;
            if line.starts_with(b"SELECT pg_catalog.lo") {
                writer.write(&line)?;
                writer.write(b"\n")?;
            }
        }
        writer.finish()
    })
}

/// Stores the statements that give the large objects their owners, comments and grants.
pub(super) fn store_properties(
    batch: &Batch,
    client: &mut Client,
    encoding: &str,
) -> PgResult<Content> {
    let mut writer = ContentWriter::new(batch, Cut::Content);
    let mut statements = client.query_raw(include_str!("queries/large_objects.sql"), [encoding])?;
    while let Some(row) = statements.next()? {
        writer.write(row.try_get(0)?)?;
    }
    Ok(writer.finish()?)
}
