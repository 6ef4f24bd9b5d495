//! Finding a project's databases, without connecting to any.

use std::{
    fs::{self, File},
    io::Read,
    net::IpAddr,
    path::{Path, PathBuf},
};

use retake_sandbox_core::Url;

/// How deep SQLite files are looked for.
const MAX_DEPTH: usize = 4;
const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
const SQLITE_EXTENSIONS: [&str; 5] = ["db", "db3", "s3db", "sqlite", "sqlite3"];
/// The databases in these belong to tools, or to other people's packages.
const SKIPPED: [&str; 6] =
    ["node_modules", "vendor", "target", "venv", "__pycache__", "site-packages"];

/// The SQLite files below `project`, from there.
pub(super) fn sqlite_files(project: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(directory) = pending.pop() {
        // What cannot be read here is named when the first checkpoint is made.
        for entry in fs::read_dir(project.join(&directory)).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), directory.join(entry.file_name()));
            let Ok(kind) = entry.file_type() else { continue };
            let is_skipped =
                name.as_encoded_bytes().starts_with(b".") || SKIPPED.iter().any(|it| name == *it);
            let has_extension = path.extension().is_some_and(|it| {
                SQLITE_EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known))
            });
            if kind.is_dir() && !is_skipped && path.iter().count() < MAX_DEPTH {
                pending.push(path);
            } else if kind.is_file() && has_extension && is_sqlite(&entry.path()) {
                files.push(path);
            }
        }
    }
    files.sort();
    files
}

pub(super) fn is_sqlite(path: &Path) -> bool {
    let mut header = [0; SQLITE_HEADER.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == *SQLITE_HEADER
}

/// The file that a URL such as `sqlite:///db.sqlite3` or `file:./dev.db` names, if it is one of those.
pub(super) fn sqlite_path(value: &str) -> Option<PathBuf> {
    let (scheme, rest) = value.split_once(':')?;
    if !scheme.starts_with("sqlite") && scheme != "file" {
        return None;
    }
    let rest = rest.split('?').next()?;
    Some(Url::decode(rest.strip_prefix("///").or(rest.strip_prefix("//")).unwrap_or(rest)).into())
}

/// A server that a URL may lead to.
pub(super) struct Host {
    pub(super) name: String,
    pub(super) port: String,
}

impl Host {
    /// Every one that libpq would try. Its parameters win over its authority, and that over `PGHOST`.
    pub(super) fn all_of(url: &Url) -> Vec<Self> {
        let mut hosts = Vec::new();
        for address in url.authority.split(',') {
            let (name, port) = match address.rsplit_once(':') {
                Some((name, port)) if !port.contains(']') => (name, port),
                _ => (address, "5432"),
            };
            hosts.push(Self {
                name: Url::decode(name.trim_matches(['[', ']'])),
                port: port.to_owned(),
            });
        }
        let port = hosts[0].port.clone();
        let mut others: Vec<String> = Vec::new();
        for (key, value) in url.parameters.iter().filter_map(|it| it.split_once('=')) {
            match Url::decode(key).as_str() {
                "host" | "hostaddr" => others.push(Url::decode(value)),
                "service" => others.push(format!("the service {}", Url::decode(value))),
                _ => {}
            }
        }
        if hosts[0].name.is_empty() && others.is_empty() {
            others.extend(["PGHOST", "PGHOSTADDR"].iter().flat_map(std::env::var));
        }
        let names = others.iter().flat_map(|list| list.split(','));
        hosts.extend(names.map(|name| Self { name: name.to_owned(), port: port.clone() }));
        hosts
    }

    /// Whether it is this machine. No name is looked up, since that would already tell a server.
    pub(super) fn is_local(&self) -> bool {
        let is_socket = self.name.is_empty() || self.name.starts_with(['/', '@']);
        is_socket
            || self.name.eq_ignore_ascii_case("localhost")
            || self.name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_local_only_if_all_its_hosts_are() {
        let is_local = |url| Host::all_of(&Url::parse(url).unwrap()).iter().all(Host::is_local);
        for url in [
            "postgres://u@localhost/d",
            "postgres://[::1]:5433/d",
            "postgres://127.0.0.2/d",
            "postgres://%2Frun/d",
            "postgres:///d?host=/run",
        ] {
            assert!(is_local(url), "{url}");
        }
        for url in [
            "postgres://db.example/d",
            "postgres://localhost,db.example/d",
            "postgres://localhost/d?host=db.example",
            "postgres://localhost/d?hostaddr=192.0.2.1",
            "postgres://localhost.example/d",
        ] {
            assert!(!is_local(url), "{url}");
        }
    }

    #[test]
    fn each_framework_spells_a_file_in_its_own_way() {
        for (url, path) in [
            ("sqlite:///db.sqlite3", "db.sqlite3"),
            ("sqlite:////srv/a.db", "/srv/a.db"),
            ("file:./dev.db?x=1", "./dev.db"),
            ("sqlite+aiosqlite:///a%20b.db", "a b.db"),
        ] {
            assert_eq!(sqlite_path(url).unwrap(), Path::new(path));
        }
        assert_eq!(sqlite_path("mysql://localhost/d"), None);
    }
}
