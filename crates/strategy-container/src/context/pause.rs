//! Holding containers still while they are read, and never leaving them so.

use std::{
    fs::{File, TryLockError},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_store::{create_private_directory, read_note, remove_tree, write_note};

use super::ContainerContext;
use crate::engine::{
    container::{Container, RunState},
    health,
    json::{items, string},
    optional,
};

/// How long to wait for another process to finish its pause.
const LOCK_TIMEOUT: Duration = Duration::from_secs(600);
/// How long to wait for the commands that are starting in a container.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// The file in the state directory that lists the containers which are being paused.
const PAUSED_FILE: &str = "paused";
/// A script that unpauses the containers once its input ends, as it does if retake is killed.
const WATCHDOG: &str = r#"read -r done || docker unpause "$@""#;

impl ContainerContext<'_> {
    /// Runs `work` while `containers`, and all others that use one of `volumes`, are paused.
    pub(crate) fn paused<T>(
        &self,
        containers: &[&str],
        volumes: &[&str],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.is_part() {
            // Its stack has paused everything.
            return work();
        }
        let lock = self.lock_pauses()?;
        self.unpause()?;
        let ids = self.containers_to_pause(containers, volumes)?;
        if ids.is_empty() {
            drop(lock);
            return work();
        }
        write_note(&self.record.state_dir.join(PAUSED_FILE), &ids)?;
        let mut watchdog = self.start_watchdog(&ids, &lock)?;
        let value = ids.iter().try_for_each(|id| self.pause(id)).and_then(|()| work());
        let resumed = self.unpause();
        if resumed.is_ok() {
            watchdog.kill().context("end", "sh")?;
        }
        watchdog.wait().context("wait for", "sh")?;
        value.and_then(|value| resumed.map(|()| value))
    }

    /// Runs `work` while no retake has any container paused.
    pub(crate) fn between_pauses<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _lock = self.lock_pauses()?;
        self.unpause()?;
        work()
    }

    /// The ids of those that run, among those that are `named` and the users of `volumes`.
    fn containers_to_pause(&self, named: &[&str], volumes: &[&str]) -> Result<Vec<String>> {
        let mut containers = Container::using(&self.engine, volumes)?;
        for id in named {
            containers.push(Container::require(&self.engine, id)?);
        }
        if let Some(looping) =
            containers.iter().find(|found| found.details["State"]["Status"] == "restarting")
        {
            return Err(Error::new(
                ErrorKind::Busy,
                format!(
                    "the container {} keeps restarting, so it cannot be held still",
                    looping.name
                ),
            )
            .with_hint(format!("Run `docker stop {}` first.", looping.name)));
        }
        let mut ids: Vec<String> = containers
            .iter()
            .filter(|found| found.run_state == RunState::Running)
            .map(|found| found.id.clone())
            .collect();
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    /// The watchdog shares the lock, so that it cannot end the next command's pause.
    fn start_watchdog(&self, ids: &[String], lock: &File) -> Result<Child> {
        Command::new("sh")
            .args(["-c", WATCHDOG, "retake"])
            .args(ids)
            .env("DOCKER_HOST", &self.engine.host)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock.try_clone().context("share", "a lock")?)
            .stderr(Stdio::null())
            .spawn()
            .context("run", "sh")
    }

    /// Docker 20.10 hangs for good if a container is paused while a command is starting in it. Health
    /// checks are such commands, and one that is due would start between the look and the pause.
    fn wait_for_starting_commands(&self, id: &str) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < START_TIMEOUT {
            let mut is_starting = false;
            let Some(container) = Container::find(&self.engine, id)? else { break };
            for command in items(&container.details["ExecIDs"]) {
                let found = self
                    .engine
                    .query("inspect a command", self.engine.docker.inspect_exec(string(command)));
                is_starting |= optional(found)?
                    .is_some_and(|found| found.running == Some(true) && found.pid == Some(0));
            }
            if !is_starting && !health::is_check_due(&container.details, Timestamp::now()) {
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn pause(&self, id: &str) -> Result<()> {
        self.wait_for_starting_commands(id)?;
        match self.engine.call("pause a container", self.engine.docker.pause_container(id)) {
            // It has ended meanwhile, which is as good.
            Err(_)
                if Container::find(&self.engine, id)?
                    .is_none_or(|found| found.run_state == RunState::Stopped) =>
            {
                Ok(())
            }
            paused => paused,
        }
    }

    /// One lock for all plans, since two may want the same container paused.
    fn try_lock_pauses(&self) -> Result<Option<File>> {
        let path = self.store.home().join("locks/pause");
        create_private_directory(&self.store.home().join("locks"))?;
        let lock = File::options().append(true).create(true).open(&path).context("open", &path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(lock)).context("lock", &path),
        }
    }

    fn lock_pauses(&self) -> Result<File> {
        let start = Instant::now();
        while start.elapsed() < LOCK_TIMEOUT {
            match self.try_lock_pauses()? {
                Some(lock) => return Ok(lock),
                None => thread::sleep(Duration::from_millis(25)),
            }
        }
        Err(Error::new(
            ErrorKind::Busy,
            "another retake has been reading a container for over ten minutes",
        ))
    }

    /// Ends a pause that was cut short, as by a lost connection.
    pub(crate) fn end_stale_pause(&self) -> Result<()> {
        if !self.record.state_dir.join(PAUSED_FILE).exists() {
            return Ok(());
        }
        match self.try_lock_pauses()? {
            Some(_lock) => self.unpause(),
            // The pause may be that of a process which is still at work.
            None => Ok(()),
        }
    }

    fn unpause(&self) -> Result<()> {
        let path = self.record.state_dir.join(PAUSED_FILE);
        for id in read_note::<Vec<String>>(&path)?.unwrap_or_default() {
            if Container::find(&self.engine, &id)?
                .is_some_and(|found| found.run_state == RunState::Paused)
            {
                self.engine
                    .call("unpause a container", self.engine.docker.unpause_container(&id))?;
            }
        }
        remove_tree(&path)
    }
}
