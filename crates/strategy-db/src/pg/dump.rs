//! A database's definition, as `pg_dump` writes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_tree_store::{Store, create_private_directory};

use super::server::{APPLICATION, Attempt, Server, literal};

const HEADER: &str = "\n--\n-- Name: ";
const DEFAULT_PRIVILEGES: &str = "DEFAULT ACL";
const TRAILER: &str = "\n--\n-- PostgreSQL database dump complete";

pub(super) struct Dumper(PathBuf);

impl Dumper {
    /// The program for a server of this major version: that version's own if Debian's or Red
    /// Hat's packages have it, since a newer one may write what the server cannot read.
    pub(super) fn find(major: u32) -> Result<Self> {
        let own = [
            format!("/usr/lib/postgresql/{major}/bin/pg_dump"),
            format!("/usr/pgsql-{major}/bin/pg_dump"),
        ];
        if let Some(path) = own.into_iter().map(PathBuf::from).find(|path| path.is_file()) {
            return Ok(Self(path));
        }
        let printed = Command::new("pg_dump")
            .arg("--version")
            .output()
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
        let version = printed.ok().and_then(|text| {
            text.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse::<u32>().ok())
        });
        let message = match version {
            Some(version) if version >= major => return Ok(Self("pg_dump".into())),
            Some(version) => {
                format!("pg_dump is of version {version}, and the server of version {major}")
            }
            None => "the program pg_dump is missing".to_owned(),
        };
        Err(Error::new(ErrorKind::Unavailable, message).with_hint(
            "Install PostgreSQL's client programs, such as the package postgresql-client.",
        ))
    }
}

/// The dumps of one database, as of one snapshot.
pub(super) struct Dump<'a> {
    pub(super) dumper: Dumper,
    pub(super) server: &'a Server,
    pub(super) database: &'a str,
    pub(super) encoding: &'a str,
    pub(super) snapshot: String,
}

impl Dump<'_> {
    /// Runs the program, and hands its output to `read`.
    pub(super) fn run<T>(
        &self,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let Self { dumper: Dumper(program), server, database, .. } = self;
        let mut command = Command::new(program);
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"))
        {
            command.env_remove(name);
        }
        command.envs(server.settings.variables(database)).env("PGAPPNAME", APPLICATION);
        command.env("PGOPTIONS", server.options_for(APPLICATION));
        command.envs(server.secret.borrow().as_ref().map(|secret| ("PGPASSWORD", secret.expose())));
        command
            .args(["--no-password", "--lock-wait-timeout=10s", "--no-subscriptions"])
            .arg(format!("--encoding={}", self.encoding))
            .arg(format!("--snapshot={}", self.snapshot))
            .args(arguments);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("run", program)?;
        let (Some(mut output), Some(mut errors)) = (child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::io("read from", program, io::ErrorKind::BrokenPipe));
        };
        let errors = thread::spawn(move || {
            let mut bytes = Vec::new();
            errors.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
        });
        let value = read(&mut output);
        drop(output);
        let status = child.wait().context("wait for", program)?;
        let errors = errors.join().unwrap_or(Ok(String::new())).context("read from", program)?;
        if status.success() || value.is_err() {
            return value;
        }
        let kind = if errors.contains("permission denied") {
            ErrorKind::Denied
        } else {
            ErrorKind::Database
        };
        Err(Error::new(kind, format!("pg_dump failed on the database {database}"))
            .with_source(errors.trim().to_owned()))
    }

    /// What must exist before the rows are loaded, and what is made after.
    pub(super) fn definition(&self, client: &mut Client) -> Attempt<[Vec<u8>; 2]> {
        let mut before = self.section("--section=pre-data")?;
        // pg_dump leaves an extension's version to the server's default.
        for row in client.query("SELECT quote_ident(extname), extversion FROM pg_extension", &[])? {
            let start =
                format!("\nCREATE EXTENSION IF NOT EXISTS {} WITH ", row.try_get::<_, &str>(0)?);
            if let Some(at) = ascii_shadow(&before).find(&ascii_shadow(start.as_bytes())) {
                let end = at + start.len();
                let version = format!("VERSION {} ", literal(row.try_get(1)?));
                before.splice(end..end, version.bytes());
            }
        }
        Ok([before, self.section("--section=post-data")?])
    }

    /// One section of the definition, without the lines that differ from run to run or that only
    /// psql understands.
    fn section(&self, argument: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.run(&[argument], |output| {
            output.read_to_end(&mut bytes).context("read from", &self.dumper.0)
        })?;
        let shadow = ascii_shadow(&bytes);
        let end = shadow.rfind(TRAILER).unwrap_or(shadow.len());
        let start = shadow[..end].find(HEADER).unwrap_or(end);
        let head = shadow[..start]
            .lines()
            .filter(|line| line.starts_with("SE") && !line.contains("_timeout"));
        let head: String = head.flat_map(|line| [line, "\n"]).collect();
        Ok([head.as_bytes(), &bytes[start..end]].concat())
    }
}

/// A section from its first entry on.
pub(super) fn without_settings(section: &[u8]) -> &[u8] {
    &section[ascii_shadow(section).find(HEADER).unwrap_or(section.len())..]
}

/// Text in which each byte of a dump has its place, with `_` for those beyond ASCII. It serves to
/// find syntax, since the dump of a SQL_ASCII database need not be UTF-8.
pub(super) fn ascii_shadow(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '_' }).collect()
}

/// A dump as text to compare and show. Bytes that are not UTF-8 become escapes, and so stay apart.
pub(super) fn as_text(dump: &[u8]) -> String {
    let chunks = dump.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// One object's part of a dump.
pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) kind: &'a str,
    pub(super) schema: &'a str,
    pub(super) sql: String,
}

impl Entry<'_> {
    /// Only expressions are worded anew, and grants put in another order. A grant or a constraint
    /// that is missing is a real difference.
    fn may_be_reworded_as(&self, other: &Self) -> bool {
        if self.kind.ends_with("ACL") {
            return self.sql.lines().collect::<BTreeSet<_>>() == other.sql.lines().collect();
        }
        let count = |entry: &Self, words: &str| entry.sql.matches(words).count();
        ["CONSTRAINT ", " NOT VALID"].iter().all(|words| count(self, words) == count(other, words))
    }
}

/// The entries of a dump, by their kinds, schemas and names.
pub(super) fn entries(dump: &str) -> BTreeMap<(&str, &str, &str), Entry<'_>> {
    let mut entries = BTreeMap::<_, Entry>::new();
    for part in dump.split(HEADER).skip(1) {
        let (header, body) = part.split_once('\n').unwrap_or((part, ""));
        let (name, rest) = header.rsplit_once("; Type: ").unwrap_or((header, ""));
        let (kind, rest) = rest.split_once("; Schema: ").unwrap_or((rest, ""));
        let schema = rest.split_once("; Owner: ").map_or(rest, |(schema, _)| schema);
        let entry = entries.entry((kind, schema, name)).or_insert(Entry {
            name,
            kind,
            schema,
            sql: String::new(),
        });
        let tablespace = header.split_once("; Tablespace: ").map_or("", |(_, name)| name);
        // These two precede whichever entry needs them first.
        let lines = body.strip_prefix("--\n").unwrap_or(body).lines().filter(|line| {
            !line.starts_with("SET default_tablespace = ")
                && *line != "SET default_table_access_method = heap;"
        });
        entry.sql += lines.collect::<Vec<_>>().join("\n").trim();
        entry.sql.extend(
            (!tablespace.is_empty()).then(|| format!("\n-- in the tablespace {tablespace}")),
        );
    }
    // Those of several roles share a key, and their order means nothing.
    for entry in entries.values_mut().filter(|entry| entry.kind == DEFAULT_PRIVILEGES) {
        let statements = entry.sql.split_inclusive(';').map(str::trim);
        entry.sql = statements.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join("\n");
    }
    entries
}

/// The parts of a dump that set default privileges, each by its first line, which names its role.
pub(super) fn default_privileges(dump: &str) -> BTreeMap<&str, String> {
    let kind = format!("; Type: {DEFAULT_PRIVILEGES}; ");
    let parts = dump.split(HEADER).skip(1);
    parts
        .filter_map(|part| Some((part.lines().next()?, format!("{HEADER}{part}"))))
        .filter(|(header, _)| header.contains(&kind))
        .collect()
}

/// PostgreSQL may word a definition anew when it reads it from a dump, as it does a CHECK with
/// `IN`. A rebuilt database shows which wordings mean the same, and the store remembers that.
pub(super) struct Wordings(PathBuf);

impl Wordings {
    pub(super) fn of(store: &Store) -> Self {
        Self(store.home().join("store/wordings"))
    }

    fn file(&self, hash: &str) -> PathBuf {
        self.0.join(Path::new(hash).file_name().unwrap_or_default())
    }

    /// Learns from a dump, and from the dump of the database that was built from it.
    pub(super) fn learn(&self, saved: &str, rebuilt: &str) -> Result<()> {
        let rebuilt = entries(rebuilt);
        for (key, entry) in entries(saved) {
            let Some(other) = rebuilt.get(&key) else { continue };
            if self.same(&entry.sql, &other.sql) || !entry.may_be_reworded_as(other) {
                continue;
            }
            create_private_directory(&self.0)?;
            let path = self.file(&self.settled(&entry.sql));
            let write = |mut file: fs::File| {
                file.write_all(self.settled(&other.sql).as_bytes()).and_then(|()| file.sync_all())
            };
            fs::File::create(&path).and_then(write).context("write", &path)?;
        }
        Ok(())
    }

    /// The hash of the last wording that `sql` is known to turn into.
    fn settled(&self, sql: &str) -> String {
        let first = blake3::hash(sql.as_bytes()).to_hex().to_string();
        let next = |hash: &String| {
            fs::read_to_string(self.file(hash)).ok().filter(|next| next.len() == hash.len())
        };
        std::iter::successors(Some(first), next).take(16).last().unwrap_or_default()
    }

    pub(super) fn same(&self, a: &str, b: &str) -> bool {
        a == b || self.settled(a) == self.settled(b)
    }

    pub(super) fn same_dumps(&self, ours: &str, theirs: &str) -> bool {
        let (ours, theirs) = (entries(ours), entries(theirs));
        ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|(a, b)| a.0 == b.0 && self.same(&a.1.sql, &b.1.sql))
    }
}
