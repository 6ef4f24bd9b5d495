//! Helpers for putting users' text into messages and records.

use std::{
    ffi::{OsStr, OsString},
    fmt::Write,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

/// Makes bytes safe to print on one line. Control characters, marks that reorder text
/// and bytes that are not UTF-8 become escapes.
pub fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut escaped = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                escaped.extend(c.escape_default());
            } else {
                escaped.push(c);
            }
        }
        for byte in chunk.invalid() {
            // Writing to a `String` cannot fail.
            write!(escaped, "\\x{byte:02x}").ok();
        }
    }
    escaped
}

/// [`escape`] for a path. The empty path, a tree's root, is shown as `.`.
pub fn path(path: impl AsRef<Path>) -> String {
    match path.as_ref().as_os_str().as_bytes() {
        b"" => ".".to_owned(),
        bytes => escape(bytes),
    }
}

/// `word` as one word of a command that can be pasted into a shell, and is safe to print.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+:,@".contains(byte);
    let printable = escape(bytes);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        return printable;
    }
    if printable.as_bytes() == bytes {
        return format!("'{}'", printable.replace('\'', r"'\''"));
    }
    let mut escaped = String::new();
    for byte in bytes {
        if is_plain(byte) && *byte != b'-' {
            escaped.push(char::from(*byte));
        } else {
            escaped.push_str(&format!("\\{byte:03o}"));
        }
    }
    // Every shell has `printf`, but drops a newline at the end of its output.
    if bytes.ends_with(b"\n") {
        format!("$'{escaped}'")
    } else {
        format!("\"$(printf '{escaped}')\"")
    }
}

/// How much `input` is like `name`, or like as much of its start: from 0, for not at all, to 1.
pub fn likeness(input: &str, name: &str) -> f64 {
    let (input, name) = (input.to_lowercase(), name.to_lowercase());
    let start: String = name.chars().take(input.chars().count()).collect();
    let of = |name: &str| strsim::normalized_damerau_levenshtein(&input, name);
    let of_part = if input.len() > 2 && name.contains(&input) { 0.8 } else { 0.9 * of(&start) };
    if input.is_empty() { 0.0 } else { of(&name).max(of_part) }
}

/// A hint that lists the `valid` values, led by the one nearest to `input` if any is near.
pub fn choices(input: &str, valid: &[impl AsRef<str>]) -> String {
    let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
    let input = input.to_lowercase();
    let nearest = valid
        .iter()
        .map(|choice| (strsim::jaro_winkler(&input, choice), choice))
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let list = format!("Valid choices: {}.", valid.join(", "));
    match nearest {
        Some((_, choice)) => format!("Did you mean `{choice}`? {list}"),
        None => list,
    }
}

/// For `#[serde(with)]`: a path as a string, or as an array of bytes if it is not UTF-8.
pub mod serde_path {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::*;

    /// Writes a path.
    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_bytes().serialize(serializer),
        }
    }

    /// Reads a path.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// [`serde_path`], for a list.
pub mod serde_paths {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Stored(#[serde(with = "serde_path")] PathBuf);

    /// Writes paths.
    pub fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().cloned().map(Stored))
    }

    /// Reads paths.
    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<Stored>::deserialize(deserializer)?.into_iter().map(|path| path.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_word_is_quoted_as_far_as_it_needs() {
        assert_eq!(shell_word("/srv/app-1.0"), "/srv/app-1.0");
        assert_eq!(shell_word(""), "''");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
        assert_eq!(shell_word(OsStr::from_bytes(b"a\n\xff")), r#""$(printf 'a\012\377')""#);
        assert_eq!(shell_word("a\n"), r"$'a\012'");
    }

    #[test]
    fn escaping_disarms_terminal_codes_and_keeps_odd_bytes_apart() {
        assert_eq!(escape(b"a\x1b[2J\n\xfe\xff"), "a\\u{1b}[2J\\n\\xfe\\xff");
        assert_eq!(escape("naïve\u{202e}"), "naïve\\u{202e}");
    }
}
