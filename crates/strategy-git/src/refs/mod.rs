//! Refs as values. The modules below read them from a stored repository, and write them to one.

pub(crate) mod reftable;
pub(crate) mod stash;
pub(crate) mod storage;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Result, text};

use crate::runner::GitRunner;

pub(crate) const HEAD: &str = "HEAD";
pub(crate) const STASH: &str = "refs/stash";
/// How many symbolic refs in a row are followed. It is git's own limit.
const MAX_SYMBOLIC_DEPTH: usize = 5;

/// What a ref points to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RefValue {
    /// An object's id, in hexadecimal.
    Object(String),
    /// The full name of another ref.
    Symbolic(PathBuf),
}

impl RefValue {
    /// Parses the content of a loose ref.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.trim_ascii();
        if let Some(name) = bytes.strip_prefix(b"ref:") {
            return Some(Self::Symbolic(ref_name(name.trim_ascii())));
        }
        let digits = str::from_utf8(bytes).ok()?;
        let is_id = matches!(digits.len(), 40 | 64) && bytes.iter().all(u8::is_ascii_hexdigit);
        if is_id { Some(Self::Object(digits.into())) } else { None }
    }

    /// The content of a loose ref with this value.
    pub(crate) fn to_file(&self) -> Vec<u8> {
        match self {
            Self::Object(id) => format!("{id}\n").into_bytes(),
            Self::Symbolic(name) => [b"ref: ", name.as_os_str().as_bytes(), b"\n"].concat(),
        }
    }

    /// As people know it: a short id, or a short name.
    pub(crate) fn abbreviated(&self) -> String {
        match self {
            Self::Object(id) => format!("{id:.8}"),
            Self::Symbolic(name) => short_name(name),
        }
    }
}

/// A branch's name without `refs/heads/`, or any other ref's full name.
pub(crate) fn short_name(name: &Path) -> String {
    text::path(name.strip_prefix("refs/heads").unwrap_or(name))
}

pub(crate) fn ref_name(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The object that git resolves `name` to, if there is such a ref.
pub(crate) fn value_of(git: &GitRunner, name: &Path) -> Result<Option<RefValue>> {
    let id = git.query("rev-parse --quiet --verify", &[name.as_os_str()], b"")?;
    Ok(id.and_then(|id| RefValue::parse(&id)))
}

/// Every ref by its full name, `HEAD` among them.
#[derive(Clone, Default)]
pub(crate) struct Refs {
    pub(crate) by_name: BTreeMap<PathBuf, RefValue>,
}

/// New values for refs; `None` deletes.
pub(crate) type RefUpdates = BTreeMap<PathBuf, Option<RefValue>>;

impl Refs {
    /// Adds the lines of the form `VALUE NAME`, as in `packed-refs`. That skips comments and peeled
    /// tags.
    pub(crate) fn add_listing(&mut self, listing: &[u8]) {
        self.by_name.extend(listing.split(|byte| *byte == b'\n').filter_map(parse_line));
    }

    pub(crate) fn get(&self, name: impl AsRef<Path>) -> Option<&RefValue> {
        self.by_name.get(name.as_ref())
    }

    /// The object that `value` leads to. An unborn branch leads to none.
    pub(crate) fn resolve<'a>(&'a self, value: Option<&'a RefValue>) -> Option<&'a str> {
        let mut value = value?;
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            match value {
                RefValue::Object(id) => return Some(id),
                RefValue::Symbolic(name) => value = self.get(name)?,
            }
        }
        None
    }

    /// The commit that is checked out.
    pub(crate) fn head(&self) -> Option<&str> {
        self.resolve(self.get(HEAD))
    }

    /// The ref that a commit moves: the current branch, or else `HEAD` itself.
    pub(crate) fn current_ref(&self) -> &Path {
        if let Some(RefValue::Symbolic(branch)) = self.get(HEAD) { branch } else { Path::new(HEAD) }
    }

    /// Whether git could have a ref called `name` beside these: `a` rules out `a/b`.
    pub(crate) fn has_room_for(&self, name: &Path) -> bool {
        // The refs below a name come right after it in order.
        let mut from_name_on = self.by_name.range(name.to_owned()..).map(|(other, _)| other);
        let next = from_name_on.find(|other| *other != name);
        let has_ref_below = next.is_some_and(|next| next.starts_with(name));
        let has_ref_above = name.ancestors().skip(1).any(|above| self.get(above).is_some());
        !has_ref_below && !has_ref_above
    }

    /// The updates that turn these refs into `wanted`.
    pub(crate) fn updates_to(&self, wanted: &Self) -> RefUpdates {
        let mut updates = RefUpdates::new();
        for name in self.by_name.keys().chain(wanted.by_name.keys()) {
            if self.get(name) != wanted.get(name) {
                updates.insert(name.clone(), wanted.get(name).cloned());
            }
        }
        updates
    }

    /// Sets a ref, or deletes it if `value` is `None`.
    pub(crate) fn set(&mut self, name: impl AsRef<Path>, value: Option<RefValue>) {
        match value {
            Some(value) => self.by_name.insert(name.as_ref().to_owned(), value),
            None => self.by_name.remove(name.as_ref()),
        };
    }
}

fn parse_line(line: &[u8]) -> Option<(PathBuf, RefValue)> {
    let (value, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let name = ref_name(name.trim_ascii());
    let is_ref =
        name.starts_with("refs") && name.iter().all(|part| !part.as_bytes().starts_with(b"."));
    if !is_ref {
        return None;
    }
    Some((name, RefValue::parse(value)?))
}

/// Parses `bytes` both as a loose ref and as a list of refs, and panics at a wrong result.
#[cfg(feature = "testing")]
pub fn fuzz(bytes: &[u8]) {
    let mut refs = Refs::default();
    refs.add_listing(bytes);
    refs.by_name.extend(RefValue::parse(bytes).map(|value| (HEAD.into(), value)));
    for (name, value) in &refs.by_name {
        assert!(
            RefValue::parse(&value.to_file()).is_some() || value.abbreviated().trim().len() < 2,
            "{name:?}"
        );
        assert!(
            refs.resolve(Some(value))
                .is_none_or(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef01234567";

    fn listed(listing: &str) -> Refs {
        let mut refs = Refs::default();
        refs.add_listing(listing.as_bytes());
        refs
    }

    #[test]
    fn a_loose_ref_is_a_whole_id_or_a_name() {
        let parse = |text: &str| RefValue::parse(text.as_bytes());
        assert_eq!(parse(&format!("{ID}\n")), Some(RefValue::Object(ID.into())));
        assert_eq!(parse("ref: refs/heads/a\n"), Some(RefValue::Symbolic("refs/heads/a".into())));
        assert_eq!(parse(&ID[1..]), None);
        assert_eq!(parse(&"g".repeat(40)), None);
    }

    #[test]
    fn a_listing_gives_only_names_below_refs() {
        let refs = listed(&format!(
            "# pack-refs with: peeled\n{ID} refs/tags/v1\n^{ID}\n{ID} config\n{ID} refs/../x\n"
        ));
        assert_eq!(Vec::from_iter(refs.by_name.keys()), [Path::new("refs/tags/v1")]);
    }

    #[test]
    fn an_unborn_branch_and_a_loop_lead_to_no_commit() {
        let mut refs = listed(&format!("{ID} refs/heads/main\nref:refs/loop refs/loop\n"));
        for (branch, commit) in
            [("refs/heads/main", Some(ID)), ("refs/heads/unborn", None), ("refs/loop", None)]
        {
            refs.set(HEAD, Some(RefValue::Symbolic(branch.into())));
            assert_eq!(refs.head(), commit);
            assert_eq!(refs.current_ref(), branch);
        }
    }

    #[test]
    fn a_ref_leaves_no_room_above_or_below_itself() {
        let refs = listed(&format!("{ID} refs/heads/a/b\n{ID} refs/heads/a-b\n"));
        assert!(!refs.has_room_for("refs/heads/a".as_ref()));
        assert!(!refs.has_room_for("refs/heads/a/b/c".as_ref()));
        assert!(refs.has_room_for("refs/heads/a/b".as_ref()));
        assert!(refs.has_room_for("refs/heads/a/c".as_ref()));
    }
}
