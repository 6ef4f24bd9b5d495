//! Which differently worded definitions mean the same.
//!
//! PostgreSQL may word a definition anew when it reads it from a dump, as it does a CHECK with
//! `IN`. A rebuilt database shows which wordings mean the same, and the store remembers that.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::{Store, create_private_directory};

use super::dump::{Entry, entries};

/// How many rewordings in a row are followed. It also ends a cycle.
const MAX_CHAIN: usize = 16;

/// A directory with a file for each statement that is known to be reworded. The file's name is the
/// hash of the statement, and its content is the hash of the new wording.
pub(super) struct DdlEquivalences {
    directory: PathBuf,
}

impl DdlEquivalences {
    pub(super) fn of(store: &Store) -> Self {
        Self { directory: store.home().join("store/wordings") }
    }

    fn file(&self, hash: &str) -> PathBuf {
        self.directory.join(Path::new(hash).file_name().unwrap_or_default())
    }

    /// Learns from a dump, and from the dump of the database that was built from it.
    pub(super) fn learn(&self, saved: &str, rebuilt: &str) -> Result<()> {
        let rebuilt = entries(rebuilt);
        for (key, entry) in entries(saved) {
            let Some(other) = rebuilt.get(&key) else { continue };
            if self.same(&entry.sql, &other.sql) || !may_be_rewording(&entry, other) {
                continue;
            }
            create_private_directory(&self.directory)?;
            let path = self.file(&self.final_hash(&entry.sql));
            let write = |mut file: fs::File| {
                file.write_all(self.final_hash(&other.sql).as_bytes())
                    .and_then(|()| file.sync_all())
            };
            fs::File::create(&path).and_then(write).context("write", &path)?;
        }
        Ok(())
    }

    /// The hash of the last wording that `sql` is known to turn into.
    fn final_hash(&self, sql: &str) -> String {
        let first = blake3::hash(sql.as_bytes()).to_hex().to_string();
        let next = |hash: &String| {
            fs::read_to_string(self.file(hash)).ok().filter(|next| next.len() == hash.len())
        };
        std::iter::successors(Some(first), next).take(MAX_CHAIN).last().unwrap_or_default()
    }

    pub(super) fn same(&self, a: &str, b: &str) -> bool {
        a == b || self.final_hash(a) == self.final_hash(b)
    }

    pub(super) fn same_dumps(&self, ours: &str, theirs: &str) -> bool {
        let ours = entries(ours);
        let theirs = entries(theirs);
        ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|((our_key, ours), (their_key, theirs))| {
                our_key == their_key && self.same(&ours.sql, &theirs.sql)
            })
    }
}

/// Whether `rebuilt` may be `saved` in other words. Only expressions are worded anew, and grants
/// put in another order. A grant or a constraint that is missing is a real difference.
fn may_be_rewording(saved: &Entry, rebuilt: &Entry) -> bool {
    if saved.kind.ends_with("ACL") {
        return saved.sql.lines().collect::<BTreeSet<_>>() == rebuilt.sql.lines().collect();
    }
    let count = |entry: &Entry, words: &str| entry.sql.matches(words).count();
    ["CONSTRAINT ", " NOT VALID"].iter().all(|words| count(saved, words) == count(rebuilt, words))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dump(sql: &str) -> String {
        format!("\n--\n-- Name: t; Type: TABLE; Schema: public; Owner: me\n--\n\n{sql}\n")
    }

    #[test]
    fn a_rewording_is_learnt_and_a_lost_constraint_is_not() {
        let home = tempfile::tempdir().unwrap();
        let equivalences = DdlEquivalences { directory: home.path().join("known") };
        let saved = dump("CONSTRAINT c CHECK (a IN (1, 2))");
        let reworded = dump("CONSTRAINT c CHECK (a = ANY (ARRAY[1, 2]))");
        assert!(!equivalences.same_dumps(&saved, &reworded));

        equivalences.learn(&saved, &reworded).unwrap();
        assert!(equivalences.same_dumps(&reworded, &saved));

        equivalences.learn(&saved, &dump("")).unwrap();
        assert!(!equivalences.same_dumps(&saved, &dump("")));
    }
}
