//! Writing commands for a shell.

/// `word` as one word for a shell, with its control characters left as they are. A hint that is to
/// be pasted needs [`retake_sandbox_core::text::shell_word`] instead.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_quoted_only_if_it_needs_it() {
        assert_eq!(quote("/opt/bin-1.0"), "/opt/bin-1.0");
        assert_eq!(quote(""), "''");
        assert_eq!(quote("it's $HOME"), r"'it'\''s $HOME'");
    }
}
