//! Reading and changing the refs of a stored repository, however they are kept.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Result, text};
use retake_tree_store::{Batch, Edits, WORKTREE_PREFIX, sys, tree::Node};

use crate::{reftable, repository::Repository};

pub(crate) const HEAD: &str = "HEAD";
pub(crate) const STASH: &str = "refs/stash";
/// jj keeps a ref here for each of its commits, only so that `git gc` spares them.
pub(crate) const KEPT_BY_JJ: &str = "refs/jj/keep";
/// As in git.
const MAX_SYMBOLIC_DEPTH: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    /// An object's id, in hexadecimal.
    Object(String),
    Symbolic(PathBuf),
}

impl Value {
    /// Parses the content of a loose ref.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        match bytes.trim_ascii().strip_prefix(b"ref:") {
            Some(name) => Some(Self::Symbolic(name_of(name.trim_ascii()))),
            None => {
                let digits = str::from_utf8(bytes.trim_ascii()).ok()?;
                (matches!(digits.len(), 40 | 64)
                    && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
                .then(|| Self::Object(digits.into()))
            }
        }
    }

    pub(crate) fn to_file(&self) -> Vec<u8> {
        match self {
            Self::Object(id) => format!("{id}\n").into_bytes(),
            Self::Symbolic(name) => [b"ref: ", name.as_os_str().as_bytes(), b"\n"].concat(),
        }
    }

    /// As people know it: a short id, or a short name.
    pub(crate) fn brief(&self) -> String {
        match self {
            Self::Object(id) => format!("{id:.8}"),
            Self::Symbolic(name) => brief_name(name),
        }
    }
}

pub(crate) fn brief_name(name: &Path) -> String {
    text::path(name.strip_prefix("refs/heads").unwrap_or(name))
}

pub(crate) fn name_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Every ref by its full name, `HEAD` among them.
#[derive(Clone, Default)]
pub(crate) struct Refs(pub(crate) BTreeMap<PathBuf, Value>);

/// New values for refs; `None` deletes.
pub(crate) type Updates = BTreeMap<PathBuf, Option<Value>>;

impl Refs {
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        if repository.uses_reftable() {
            return reftable::refs(repository);
        }
        let mut refs = Self::default();
        refs.add_listing(&repository.read("packed-refs")?.unwrap_or_default());
        for name in [HEAD, "refs"] {
            refs.add_loose(repository, name.into(), repository.get(name))?;
        }
        // Packing takes the sandboxes' own branches along.
        refs.0.retain(|name, _| {
            !name
                .file_name()
                .is_some_and(|name| name.as_bytes().starts_with(WORKTREE_PREFIX.as_bytes()))
        });
        Ok(refs)
    }

    /// Adds lines of `VALUE NAME`. Comments and peeled tags have no such form.
    pub(crate) fn add_listing(&mut self, listing: &[u8]) {
        self.0.extend(listing.split(|byte| *byte == b'\n').filter_map(parse_line));
    }

    fn add_loose(
        &mut self,
        repository: &Repository,
        name: PathBuf,
        node: Option<&Node>,
    ) -> Result<()> {
        match node {
            Some(Node::Directory(id)) => {
                for entry in &repository.store.tree(*id)?.entries {
                    self.add_loose(repository, sys::join(&name, &entry.name), Some(&entry.node))?;
                }
            }
            Some(Node::File(file))
                if file.content.size < 4096 && name.extension() != Some("lock".as_ref()) =>
            {
                self.0.extend(
                    Value::parse(&repository.store.read(file.content)?).map(|value| (name, value)),
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: impl AsRef<Path>) -> Option<&Value> {
        self.0.get(name.as_ref())
    }

    /// The object that `value` leads to. An unborn branch leads to none.
    pub(crate) fn resolve<'a>(&'a self, value: Option<&'a Value>) -> Option<&'a str> {
        let follow =
            |value: &&Value| if let Value::Symbolic(name) = value { self.get(name) } else { None };
        match std::iter::successors(value, follow).take(MAX_SYMBOLIC_DEPTH).last()? {
            Value::Object(id) => Some(id),
            Value::Symbolic(_) => None,
        }
    }

    /// The commit that is checked out.
    pub(crate) fn head(&self) -> Option<&str> {
        self.resolve(self.get(HEAD))
    }

    /// The ref that a commit moves: the current branch, or else `HEAD` itself.
    pub(crate) fn tip(&self) -> &Path {
        if let Some(Value::Symbolic(branch)) = self.get(HEAD) { branch } else { Path::new(HEAD) }
    }

    /// Whether git could have a ref called `name` beside these: `a` rules out `a/b`.
    pub(crate) fn has_room_for(&self, name: &Path) -> bool {
        let below =
            self.0.range(name.to_owned()..).map(|(other, _)| other).find(|other| *other != name);
        !below.is_some_and(|other| other.starts_with(name))
            && name.ancestors().skip(1).all(|above| self.get(above).is_none())
    }
}

fn parse_line(line: &[u8]) -> Option<(PathBuf, Value)> {
    let (value, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let name = name_of(name.trim_ascii());
    let is_ref =
        name.starts_with("refs") && name.iter().all(|part| !part.as_bytes().starts_with(b"."));
    Some((name, Value::parse(value).filter(|_| is_ref)?))
}

/// The edits to a repository that keeps its refs in files.
pub(crate) fn update_files(
    batch: &Batch,
    repository: &Repository,
    updates: &Updates,
) -> Result<Edits> {
    let file = |bytes: &[u8]| batch.put_small_file(bytes, &repository.tree.attributes);
    let mut edits = Edits::new();
    for (name, value) in updates {
        edits.insert(name.clone(), value.as_ref().map(|value| file(&value.to_file())).transpose()?);
    }
    if updates.values().any(Option::is_none)
        && let Some(packed) = repository.read("packed-refs")?
    {
        let mut is_deleted = false;
        let lines = packed.split_inclusive(|byte| *byte == b'\n').filter(|line| {
            // A peeled value belongs to the line before it.
            if !line.starts_with(b"^") {
                is_deleted =
                    parse_line(line).is_some_and(|(name, _)| updates.get(&name) == Some(&None));
            }
            !is_deleted
        });
        edits.insert("packed-refs".into(), Some(file(&lines.collect::<Vec<_>>().concat())?));
    }
    Ok(edits)
}

/// Takes the bytes for a ref and for a list of refs, and panics at a wrong result.
#[cfg(feature = "testing")]
pub fn fuzz(bytes: &[u8]) {
    let mut refs = Refs::default();
    refs.add_listing(bytes);
    refs.0.extend(Value::parse(bytes).map(|value| (HEAD.into(), value)));
    for (name, value) in &refs.0 {
        assert!(
            Value::parse(&value.to_file()).is_some() || value.brief().trim().len() < 2,
            "{name:?}"
        );
        assert!(
            refs.resolve(Some(value))
                .is_none_or(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        );
    }
}
