//! The least that a checkpoint of known edits must do: store the files durably, then record that.
//!
//! `bench-floor TREE LIST` reads the files of `TREE` that the file `LIST` names. It stores no
//! directory, keeps no index, and does not look for changes.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::Path,
};

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [tree, list] = &arguments[..] else { bail!("usage: bench-floor TREE LIST") };
    let mut contents = Vec::new();
    let mut record = Vec::new();
    for name in fs::read_to_string(list)?.lines() {
        let bytes = fs::read(Path::new(tree).join(name))?;
        record.extend(blake3::hash(&bytes).as_bytes());
        contents.extend(bytes);
    }
    for (name, bytes) in [("floor.pack", contents), ("floor.catalog", record)] {
        let mut file = File::options().append(true).create(true).open(name)?;
        file.write_all(&bytes)?;
        file.sync_data()?;
    }
    Ok(())
}
