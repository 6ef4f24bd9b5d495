//! Leading a command to its sandboxes where no mount can: at a server's address, and when it
//! removes or replaces a file that is a resource of its own, or removes a cache with a layer.

use std::os::unix::net::UnixStream;

use retake_confine::{
    Diversions, DivertedFile, LayeredCache, ReadyInterception, StandIn, probe_interception,
};
use retake_sandbox_core::{IoContext, Mount, Overlay, Redirect, Result};

use super::{command::Command, confinement::Launch};
use crate::{catalog::PlanRecord, context::Context, keeper::Role, kinds::kind_of};

/// How commands reach the sandbox of one resource at its original's address.
pub(crate) struct Redirected {
    pub(super) resource: String,
    pub(super) redirect: Redirect,
}

/// `/etc/hosts` with the servers' names, for a command that can ask no name server.
pub(super) fn hosts_for(servers: &[Redirected]) -> Option<StandIn> {
    let mut names = Vec::new();
    for Redirect { host_name, addresses, .. } in servers.iter().map(|server| &server.redirect) {
        if let Some(name) = host_name.as_deref().filter(|name| *name != "localhost") {
            names.extend(addresses.iter().map(|address| (address.ip(), name)));
        }
    }
    StandIn::for_hosts(&names)
}

/// Says that a command's connections to the originals of `servers` are not led over, and why.
pub(super) fn tell_of_real_addresses(context: &Context, servers: &[Redirected], reason: &str) {
    for Redirected { resource, .. } in servers {
        context.notice(&format!(
            "The real address of `{resource}` cannot be led to its sandbox ({reason}). \
             A command that names that address reaches the original."
        ));
    }
}

impl Launch {
    /// Starts a supervisor for the command, if it needs one and the machine allows that.
    pub(super) fn divert(
        &mut self,
        context: &Context,
        plan: &PlanRecord,
        servers: Vec<Redirected>,
        command: &Command,
    ) -> Result<()> {
        let files = self.covered_files(plan);
        let caches = self.layered_caches();
        if servers.is_empty() && files.is_empty() && caches.is_empty() {
            return Ok(());
        }
        if let Err(error) = probe_interception(self.confinement.namespaces.is_some()) {
            // A process can have one supervisor, and that of the enclosing command does the same.
            if !context.is_started_by(&plan.id) {
                tell_of_real_addresses(context, &servers, &error.describe());
            }
            return Ok(());
        }
        let diversions = Diversions {
            servers: servers.iter().map(|server| server.redirect.clone()).collect(),
            is_cut_off: command.no_network,
            files,
            caches,
            may_move_files: !command.strict,
        };
        let directory = context.plan_directory(&plan.id);
        let start = |(ours, theirs)| {
            Role::Supervisor.start(context.keeper.as_deref(), theirs, &directory).map(|()| ours)
        };
        let supervisor = UnixStream::pair().and_then(start);
        let supervisor = supervisor.context("start", "the supervisor of a command")?;
        self.confinement.interception = Some(ReadyInterception::new(supervisor, &diversions)?);
        self.redirected = servers;
        Ok(())
    }

    fn layered_caches(&self) -> Vec<LayeredCache> {
        let mounts = self.confinement.namespaces.iter().flat_map(|namespaces| &namespaces.mounts);
        let cache = |mount: &Mount| match mount {
            Mount::Overlay(overlay) if overlay.name.starts_with(Overlay::CACHE_PREFIX) => {
                Some(LayeredCache(overlay.target.clone()))
            }
            _ => None,
        };
        mounts.filter_map(cache).collect()
    }

    /// The files whose paths are covered by symlinks to their sandboxes, with their sidecars.
    fn covered_files(&self, plan: &PlanRecord) -> Vec<DivertedFile> {
        let mut files = Vec::new();
        for record in plan.sandboxes.iter().map(|entry| &entry.record) {
            if let Some(original) = record.resource.location.as_path()
                && let Some(sandbox) = record.location.as_path()
                && !record.resource.resource_type.is_directory()
                && self.hidden.iter().any(|hidden| hidden == original)
            {
                let kind = kind_of(&record.resource.resource_type);
                let with_sidecars = |path| [kind.sidecars(path), vec![path.to_owned()]].concat();
                let pairs = with_sidecars(original).into_iter().zip(with_sidecars(sandbox));
                files.extend(pairs.map(|(original, sandbox)| DivertedFile { original, sandbox }));
            }
        }
        files
    }
}
