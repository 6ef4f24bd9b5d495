//! Choosing the engines that a command's sockets lead to, and starting their keeper.

use std::{
    env, fs,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{Path, PathBuf},
};

use retake_confine::{EngineSocket, SocketRequest, engine_sockets, named_engine, selected_engine};
use retake_os::{self as os, fs::Access};
use retake_sandbox_core::{IoContext, PlanId, Result, SandboxRecord, text};
use retake_store::{create_private_directory, random};
use serde::{Deserialize, Serialize};

use crate::engine::json::to_stored;

/// If one of these is set, `docker` talks TLS.
const TLS_VARIABLES: [&str; 2] = ["DOCKER_TLS", "DOCKER_TLS_VERIFY"];

/// All that a keeper is told.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) plan: PlanId,
    pub(super) marker: String,
    #[serde(with = "text::serde_path")]
    pub(super) home: PathBuf,
    /// The paths that the command writes for real though the plan captures such writes.
    #[serde(with = "text::serde_paths")]
    pub(super) granted: Vec<PathBuf>,
    /// The sandboxes whose originals an engine could write.
    pub(super) records: Vec<SandboxRecord>,
    pub(super) sockets: Vec<Socket>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Socket {
    #[serde(with = "text::serde_path")]
    pub(super) own: PathBuf,
    /// The engine's address.
    pub(super) host: String,
}

impl Socket {
    /// The engine's own socket, if it has one.
    pub(super) fn real(&self) -> Option<&Path> {
        self.host.strip_prefix("unix://").map(Path::new)
    }

    /// Lets in whoever the engine's own socket lets in.
    fn copy_access(&self) -> Result<()> {
        let Some(real) = self.real() else { return Ok(()) };
        let found = real.metadata().context("read", real)?;
        // A user who is not in that group cannot give it away, and then keeps the socket alone.
        if std::os::unix::fs::chown(&self.own, None, Some(found.gid())).is_ok() {
            fs::set_permissions(&self.own, found.permissions()).context("share", &self.own)?;
        }
        Ok(())
    }
}

pub(super) fn is_on_engine(record: &SandboxRecord) -> bool {
    record.data["engine"].is_string()
}

fn has_original_to_guard(record: &SandboxRecord) -> bool {
    let is_on_disk = record.resource.location.as_path().is_some();
    record.resource.is_outside() || (!record.in_place && (is_on_disk || is_on_engine(record)))
}

pub(super) fn open(request: &SocketRequest) -> Result<Option<EngineSocket>> {
    let records = request.records.iter().filter(|record| has_original_to_guard(record));
    let records: Vec<SandboxRecord> = records.map(|record| (*record).clone()).collect();
    if records.is_empty() {
        return Ok(None);
    }
    let Some(hosts) = engines(&request.records) else { return Ok(None) };
    let name = format!("engine-{:08x}", random()? as u32);
    let socket =
        |(index, host)| Socket { own: request.directory.join(format!("{name}-{index}")), host };
    let in_place = request.records.iter().filter(|record| !has_original_to_guard(record));
    let in_place = in_place.filter_map(|record| record.location.as_path().map(PathBuf::from));
    let settings = Settings {
        plan: request.plan.clone(),
        marker: request.marker.clone(),
        home: request.home.to_owned(),
        granted: request.granted.iter().cloned().chain(in_place).collect(),
        records,
        sockets: hosts.into_iter().enumerate().map(socket).collect(),
    };

    create_private_directory(request.directory)?;
    let text = to_stored(&settings)?.to_string();
    let paths = settings.sockets.iter().map(|it| (it.own.clone(), it.real().map(PathBuf::from)));
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        (request.start_keeper)(theirs)?;
        EngineSocket::open(ours, &text, paths.collect())
    };
    let opened = start().context("make a Docker socket in", request.directory)?;
    settings.sockets.iter().try_for_each(Socket::copy_access)?;
    Ok(Some(opened))
}

/// The addresses of the engines that the command can reach, the one that it is to use first. There
/// are none if that one is out of reach, or is reached in a way that a keeper cannot read.
fn engines(records: &[&SandboxRecord]) -> Option<Vec<String>> {
    let of_plan = records.iter().find_map(|it| it.data["engine_host"].as_str()).map(String::from);
    let wanted = named_engine().or_else(|| of_plan.clone()).or_else(|| selected_engine().ok())?;
    let sockets = engine_sockets([wanted.clone()]).into_iter().filter(|path| can_connect(path));
    let mut hosts: Vec<String> =
        sockets.filter_map(|path| Some(format!("unix://{}", path.to_str()?))).collect();
    let first = match wanted.split_once("://")? {
        ("unix", path) => {
            let host = format!("unix://{}", Path::new(path).canonicalize().ok()?.to_str()?);
            hosts.remove(hosts.iter().position(|it| *it == host)?)
        }
        ("tcp" | "http", _) => {
            let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
            // A context may hold certificates.
            let is_plain = of_plan.as_ref() == Some(&wanted)
                || (named_engine().is_some() && !TLS_VARIABLES.iter().any(is_set));
            is_plain.then_some(wanted)?
        }
        _ => return None,
    };
    hosts.insert(0, first);
    Some(hosts)
}

/// Connecting would wake an engine that starts on demand.
fn can_connect(socket: &Path) -> bool {
    os::fs::check_access(os::fs::CURRENT_DIRECTORY, socket, Access::W_OK).is_ok()
}
