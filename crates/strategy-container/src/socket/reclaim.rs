//! Letting a user remove a sandbox in which containers have made directories as someone else.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result, SandboxRecord};
use serde_json::json;
use tar::{Builder, EntryType, Header};

use super::ledger::{Bond, Ledger};
use crate::{context::sandbox_name, engine::Engine, labels};

/// Where the sandbox is mounted in the helper container.
const MOUNT: &str = "sandbox";

pub(super) fn reclaim(
    ledger: &Ledger,
    sandbox: &SandboxRecord,
    all: &[&SandboxRecord],
) -> Result<()> {
    let Some(root) = sandbox.location.as_path().filter(|root| root.starts_with(&sandbox.state_dir))
    else {
        return Ok(());
    };
    let tied = ledger.entries()?.into_iter().find(|entry| entry.bond != Bond::Free);
    let of_clones = all.iter().find_map(|record| record.data["engine_host"].as_str());
    let Some(host) = tied.map(|entry| entry.host).or(of_clones.map(String::from)) else {
        return Ok(());
    };
    if os::user::is_root() || foreign_directories(root).is_empty() {
        return Ok(());
    }

    let engine = Engine::at(host)?;
    let name = format!("{}-reclaim", sandbox_name(sandbox));
    let remove_helper = || engine.remove_container(&name).and_then(|()| engine.remove_image(&name));
    remove_helper()?;
    engine.import_empty(&name, vec![format!("LABEL {}={}", labels::PLAN, sandbox.plan_id)])?;
    let mount =
        json!({"Type": "bind", "Source": root.to_string_lossy(), "Target": format!("/{MOUNT}")});
    let settings = json!({"NetworkMode": "none", "Mounts": [mount]});
    let body = json!({"Image": name, "Entrypoint": ["/never"], "HostConfig": settings});
    let path = format!("/containers/create?name={name}");
    let opened = engine.call("create a container", engine.post(&path, &body));
    let opened = opened.and_then(|_| open_up(&engine, &name, root));
    opened.and(remove_helper())
}

/// Lets everyone write the directories of others under `root`, which itself lies in a private one.
fn open_up(engine: &Engine, helper: &str, root: &Path) -> Result<()> {
    let mut done = BTreeSet::new();
    // What lies in a directory that could not be read is found in the next round.
    loop {
        let mut closed = foreign_directories(root);
        closed.retain(|path| done.insert(path.clone()));
        if closed.is_empty() {
            return Ok(());
        }
        engine.upload(helper, |out| write_directories(&closed, out).context("open up", root))?;
    }
}

fn write_directories(directories: &[PathBuf], out: &mut dyn io::Write) -> io::Result<()> {
    let mut archive = Builder::new(out);
    for directory in directories {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Directory);
        header.set_mode(0o777);
        header.set_size(0);
        archive.append_data(&mut header, Path::new(MOUNT).join(directory), io::empty())?;
    }
    archive.finish()
}

/// The directories under `root` that are someone else's, relative to it. Removing the sandbox
/// reports whatever cannot be read here.
fn foreign_directories(root: &Path) -> Vec<PathBuf> {
    let mut foreign = Vec::new();
    let mut unread = vec![PathBuf::new()];
    while let Some(directory) = unread.pop() {
        let path = root.join(&directory);
        if path.symlink_metadata().is_ok_and(|found| found.uid() != os::user::uid()) {
            foreign.push(directory.clone());
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unread.extend(inner.map(|entry| directory.join(entry.file_name())));
    }
    foreign
}
