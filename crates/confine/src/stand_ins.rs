//! Files of the machine that a command needs another version of.

use std::{
    fs,
    net::IpAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use globset::Glob;

use crate::{namespaces::is_privileged, network::FORWARDED_RESOLVER};

const SSH_DIRECTORY: &str = "/etc/ssh";
/// How deep `Include` lines are followed, as in ssh.
const MAX_INCLUDE_DEPTH: usize = 16;

/// What a command finds in place of one of the machine's files.
#[derive(Debug, PartialEq, Eq)]
pub struct StandIn {
    /// The file, with symlinks resolved.
    pub target: PathBuf,
    /// What it holds for the command.
    pub content: Vec<u8>,
}

impl StandIn {
    /// A file that is absent or unreadable needs no stand-in.
    fn unchanged(path: &Path) -> Option<Self> {
        Some(Self { target: path.canonicalize().ok()?, content: fs::read(path).ok()? })
    }

    /// Copies of the files that ssh's system-wide config includes. In a user namespace root's files
    /// seem to be nobody's, and ssh then refuses to run.
    pub fn for_ssh() -> Vec<Self> {
        if is_privileged() {
            return Vec::new();
        }
        let mut found = Vec::new();
        add_included(&Path::new(SSH_DIRECTORY).join("ssh_config"), MAX_INCLUDE_DEPTH, &mut found);
        found
    }

    /// `/etc/hosts` with these names added, for a command that can ask no name server.
    pub fn for_hosts(names: &[(IpAddr, &str)]) -> Option<Self> {
        if names.is_empty() {
            return None;
        }
        let mut hosts = Self::unchanged(Path::new("/etc/hosts"))?;
        for (address, name) in names {
            hosts.content.extend(format!("\n{address} {name}\n").bytes());
        }
        Some(hosts)
    }

    /// `/etc/resolv.conf` for a private network, if it names a server on the machine's loopback.
    pub fn for_resolver() -> Option<Self> {
        let mut file = Self::unchanged(Path::new("/etc/resolv.conf"))?;
        file.content = forward_local_servers(&String::from_utf8_lossy(&file.content))?.into();
        Some(file)
    }
}

fn forward_local_servers(config: &str) -> Option<String> {
    let is_local = |line: &&str| {
        let address = line.strip_prefix("nameserver").and_then(|rest| rest.trim().parse().ok());
        address.is_some_and(|address: IpAddr| address.is_loopback())
    };
    let (local, others): (Vec<&str>, Vec<&str>) = config.lines().partition(is_local);
    if local.is_empty() {
        return None;
    }
    Some(format!("nameserver {FORWARDED_RESOLVER}\n{}\n", others.join("\n")))
}

fn add_included(config: &Path, depth: usize, found: &mut Vec<StandIn>) {
    let Ok(bytes) = fs::read(config) else { return };
    for file in included_patterns(&String::from_utf8_lossy(&bytes)).into_iter().flat_map(matching) {
        // A file that ssh would refuse outside stays as it is.
        let is_trusted = file.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o022 == 0);
        if let Some(copy) = StandIn::unchanged(&file)
            && is_trusted
            && depth > 0
            && !found.contains(&copy)
        {
            found.push(copy);
            add_included(&file, depth - 1, found);
        }
    }
}

fn included_patterns(config: &str) -> Vec<PathBuf> {
    let mut patterns = Vec::new();
    for line in config.lines() {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        if words.next().is_some_and(|keyword| keyword.eq_ignore_ascii_case("include")) {
            patterns.extend(words.map(|word| Path::new(SSH_DIRECTORY).join(word)));
        }
    }
    patterns
}

/// The files that match `pattern`, whose last part may be a glob.
fn matching(pattern: PathBuf) -> Vec<PathBuf> {
    let glob = pattern.to_str().and_then(|text| Glob::new(text).ok());
    let (Some(glob), Some(Ok(entries))) = (glob, pattern.parent().map(fs::read_dir)) else {
        return Vec::new();
    };
    let glob = glob.compile_matcher();
    entries.flatten().map(|entry| entry.path()).filter(|path| glob.is_match(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_include_may_be_relative_quoted_or_one_of_several() {
        let config = "# Include no\n  include=\"a.d/*.conf\" /b\nHost x\n";
        assert_eq!(included_patterns(config), ["/etc/ssh/a.d/*.conf", "/b"].map(PathBuf::from));
    }

    #[test]
    fn only_a_name_server_on_the_loopback_is_forwarded() {
        assert_eq!(forward_local_servers("nameserver 192.0.2.1\n"), None);
        assert_eq!(
            forward_local_servers("nameserver 127.0.0.53\nsearch lan\n").unwrap(),
            "nameserver 169.254.1.1\nsearch lan\n"
        );
    }
}
