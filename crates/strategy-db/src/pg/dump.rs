//! Reading the text that `pg_dump` writes.

use std::collections::{BTreeMap, BTreeSet};

/// What starts each entry of a dump.
const HEADER: &str = "\n--\n-- Name: ";
/// What follows the last entry.
const TRAILER: &str = "\n--\n-- PostgreSQL database dump complete";
/// The kind of entry that sets default privileges.
const DEFAULT_PRIVILEGES: &str = "DEFAULT ACL";

/// The two sections of a database's definition, in the encoding of the dump.
pub(super) struct Sections {
    /// What must exist before the rows are loaded.
    pub(super) pre_data: Vec<u8>,
    /// What is made after the rows are loaded.
    pub(super) post_data: Vec<u8>,
}

impl Sections {
    pub(super) fn concat(&self) -> Vec<u8> {
        [&self.pre_data[..], &self.post_data[..]].concat()
    }
}

/// A section without the lines that differ from run to run, or that only psql understands.
pub(super) fn normalized(section: &[u8]) -> Vec<u8> {
    let shadow = ascii_shadow(section);
    let end = shadow.rfind(TRAILER).unwrap_or(shadow.len());
    let start = shadow[..end].find(HEADER).unwrap_or(end);
    // Before the first entry, only the SET and SELECT statements matter.
    let settings =
        shadow[..start].lines().filter(|line| line.starts_with("SE") && !line.contains("_timeout"));
    let settings: String = settings.flat_map(|line| [line, "\n"]).collect();
    [settings.as_bytes(), &section[start..end]].concat()
}

/// A section from its first entry on.
pub(super) fn without_settings(section: &[u8]) -> &[u8] {
    &section[ascii_shadow(section).find(HEADER).unwrap_or(section.len())..]
}

/// A dump as text of the same length, with `_` for each byte beyond ASCII. It serves to find
/// syntax, since the dump of a SQL_ASCII database need not be UTF-8.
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

/// What identifies an entry within a dump.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryKey<'a> {
    pub(super) kind: &'a str,
    pub(super) schema: &'a str,
    pub(super) name: &'a str,
}

/// The entries of a dump. Parts of it that have the same key make one entry.
pub(super) fn entries(dump: &str) -> BTreeMap<EntryKey<'_>, Entry<'_>> {
    let mut entries = BTreeMap::new();
    for part in dump.split(HEADER).skip(1) {
        let (header, body) = part.split_once('\n').unwrap_or((part, ""));
        let key @ EntryKey { kind, schema, name } = parse_header(header);
        let entry = entries.entry(key).or_insert(Entry { name, kind, schema, sql: String::new() });
        // These two settings precede whichever entry needs them first.
        let lines = body.strip_prefix("--\n").unwrap_or(body).lines().filter(|line| {
            !line.starts_with("SET default_tablespace = ")
                && *line != "SET default_table_access_method = heap;"
        });
        entry.sql += lines.collect::<Vec<_>>().join("\n").trim();
        if let Some((_, tablespace)) = header.split_once("; Tablespace: ")
            && !tablespace.is_empty()
        {
            entry.sql += &format!("\n-- in the tablespace {tablespace}");
        }
    }
    // The default privileges of several roles share a key, and their order means nothing.
    for entry in entries.values_mut().filter(|entry| entry.kind == DEFAULT_PRIVILEGES) {
        let statements = entry.sql.split_inclusive(';').map(str::trim);
        entry.sql = statements.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join("\n");
    }
    entries
}

/// Reads a line such as `users; Type: TABLE; Schema: public; Owner: me`.
fn parse_header(header: &str) -> EntryKey<'_> {
    let (name, rest) = header.rsplit_once("; Type: ").unwrap_or((header, ""));
    let (kind, rest) = rest.split_once("; Schema: ").unwrap_or((rest, ""));
    let schema = rest.split_once("; Owner: ").map_or(rest, |(schema, _)| schema);
    EntryKey { kind, schema, name }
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

/// An object's name for people: after its schema's, unless that is `public` or there is none.
pub(super) fn display_name(schema: &str, name: &str) -> String {
    if matches!(schema, "public" | "-") { name.to_owned() } else { format!("{schema}.{name}") }
}

/// The display names of the tables with a generated column. Such a column's function may read other
/// tables, so these tables are written last.
pub(super) fn tables_with_generated_columns(definition: &str) -> BTreeSet<String> {
    entries(definition)
        .values()
        .filter(|entry| entry.kind == "TABLE" && entry.sql.contains(" GENERATED ALWAYS AS ("))
        .map(|entry| display_name(entry.schema, entry.name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS: &str = "\n--\n-- Name: users; Type: TABLE; Schema: app; Owner: me; Tablespace: fast\n--\n\n\
                     CREATE TABLE app.users ();\n\nSET default_tablespace = '';\n";

    #[test]
    fn an_entry_has_its_own_tablespace_and_not_the_next_ones() {
        let entries = entries(USERS);
        let entry = &entries[&EntryKey { kind: "TABLE", schema: "app", name: "users" }];
        assert_eq!(entry.sql, "CREATE TABLE app.users ();\n-- in the tablespace fast");
    }

    #[test]
    fn a_section_loses_what_differs_from_run_to_run() {
        let dump = format!(
            "\\restrict abc\nSET lock_timeout = 0;\nSET xmloption = content;\n{USERS}{TRAILER}\n\\unrestrict abc\n"
        );
        assert_eq!(
            as_text(&normalized(dump.as_bytes())),
            format!("SET xmloption = content;\n{USERS}")
        );
    }

    #[test]
    fn bytes_beyond_utf8_keep_their_place_and_stay_apart() {
        assert_eq!(ascii_shadow(b"a\xff\xc3\xa9b"), "a___b");
        assert_eq!(as_text(b"a\xff\xc3\xa9b"), "a\\xfféb");
    }
}
