//! `--no-network` for a command in a clone.
//!
//! A command cannot have another network than its container. So for as long as it runs, the clone
//! leaves its networks for internal ones, on which it finds the plan's other containers and nothing
//! else. Commands hold a lock meanwhile, and whoever next finds that free connects the clone again.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, Side};
use retake_store::{create_private_directory, read_note, remove_tree, write_note};
use serde_json::{Value, json};

use super::{ContainerContext, plan_network};
use crate::engine::{
    container::Container,
    json::{pick, string},
};

/// The note with the networks that the clone has left, and its settings on each.
const LEFT: &str = "left-networks";
/// The files that commands without and with the network share a lock on.
const CUT_OFF_LOCK: &str = "cut-off";
const CONNECTED_LOCK: &str = "connected";
/// Ends the name of the internal twin of one of the plan's networks.
const INTERNAL: &str = "-internal";

fn settings_on(container: &Container, network: &Value) -> Value {
    let mut settings = pick(network, &["Links"]);
    settings["Aliases"] = container.aliases(network).into();
    settings
}

impl ContainerContext<'_> {
    fn lock_file(&self, name: &str) -> Result<File> {
        create_private_directory(&self.record.state_dir)?;
        let path = self.record.state_dir.join(name);
        File::options().append(true).create(true).open(&path).context("open", &path)
    }

    fn is_held(&self, name: &str) -> Result<bool> {
        let file = self.lock_file(name)?;
        match file.try_lock().and_then(|()| file.unlock().map_err(TryLockError::Error)) {
            Err(TryLockError::WouldBlock) => Ok(true),
            free => free.map(|()| false).context("lock", self.record.state_dir.join(name)),
        }
    }

    /// Keeps the container cut off, or connected, until the file is closed.
    pub(crate) fn hold_network(&self, is_cut_off: bool) -> Result<File> {
        let name = self.name(Side::Sandbox);
        if is_cut_off && self.record.in_place {
            let message =
                format!("`--no-network` would take the real container {name} off its networks");
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Leave it out, or make the plan without `--in-place`."));
        }
        let (own, other) = if is_cut_off {
            (CUT_OFF_LOCK, CONNECTED_LOCK)
        } else {
            (CONNECTED_LOCK, CUT_OFF_LOCK)
        };
        if self.is_held(other)? {
            let how = if is_cut_off { "with the network" } else { "with `--no-network`" };
            let message =
                format!("another command is running {how} in {name}, and both would have the same");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let lock = self.lock_file(own)?;
        lock.lock_shared().context("lock", self.record.state_dir.join(own))?;
        if is_cut_off {
            self.cut_off(&Container::require_named(&self.engine, &name)?)?;
        }
        Ok(lock)
    }

    fn cut_off(&self, clone: &Container) -> Result<()> {
        if string(clone.setting("NetworkMode")).starts_with("container:") {
            let message = format!(
                "{} has the network of another container, which it cannot leave",
                clone.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("Run the command in that one."));
        }
        let mut open = BTreeMap::new();
        for (name, found) in clone.networks() {
            let is_internal =
                self.engine.find_network(&name)?.is_some_and(|it| it["Internal"] == true);
            if name != "none" && !is_internal {
                open.insert(name, settings_on(clone, &found));
            }
        }
        let note = self.record.state_dir.join(LEFT);
        let mut left: BTreeMap<String, Value> = read_note(&note)?.unwrap_or_default();
        left.extend(open.clone());
        write_note(&note, &left)?;
        for name in open.keys() {
            if name.starts_with(&plan_network(self.record, "")) {
                self.join_internal_twin(name)?;
            }
            self.engine.disconnect(&clone.id, name)?;
        }
        Ok(())
    }

    /// Puts all containers of one of the plan's networks on an internal one too, if there are several.
    fn join_internal_twin(&self, network: &str) -> Result<()> {
        let twin = format!("{network}{INTERNAL}");
        let members = self.engine.containers("network", &[network])?;
        if members.len() < 2 && self.engine.find_network(&twin)?.is_none() {
            return Ok(());
        }
        self.ensure_network(&twin, json!({"Labels": self.labels(), "Internal": true}))?;
        for listed in members {
            let Some(member) = Container::find(&self.engine, string(&listed["Id"]))? else {
                continue;
            };
            let networks = member.networks();
            if let Some(found) = networks.get(network).filter(|_| !networks.contains_key(&twin)) {
                self.engine.connect(&member.id, &twin, &settings_on(&member, found))?;
            }
        }
        Ok(())
    }

    /// Connects the clone again, if it was cut off for commands that have all ended.
    pub(crate) fn end_stale_cut(&self) -> Result<()> {
        let note = self.record.state_dir.join(LEFT);
        let Some(left) = read_note::<BTreeMap<String, Value>>(&note)? else { return Ok(()) };
        // Holding it keeps two processes from doing this at once.
        let lock = self.lock_file(CUT_OFF_LOCK)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked.context("lock", &note)?,
        }
        if let Some(clone) = Container::find_named(&self.engine, &self.name(Side::Sandbox))? {
            for (name, settings) in &left {
                if !clone.networks().contains_key(name) && self.engine.find_network(name)?.is_some()
                {
                    self.engine.connect(&clone.id, name, settings)?;
                }
            }
        }
        remove_tree(&note)?;
        lock.unlock().context("unlock", &note)
    }
}
