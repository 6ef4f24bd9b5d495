//! Splitting a script into statements, as psql does.
//!
//! Safety does not depend on this being right: the server refuses a prepared statement that is
//! really two.

/// One statement of a script.
pub(super) struct Statement<'a> {
    pub(super) text: &'a str,
    /// Where the text ends in the script.
    pub(super) end: usize,
    /// Its words in lower case. Those in string constants are left out, except in a `DO` block,
    /// whose constant is its code.
    pub(super) words: Vec<String>,
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

pub(super) fn split(script: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let mut current = PartialStatement::default();
    let mut position = 0;
    for token in tokens(script) {
        position += token.len();
        if token.trim_ascii().is_empty() || token.starts_with("--") || token.starts_with("/*") {
            continue;
        }
        if token == ";" && current.depth <= 0 {
            statements.extend(current.finish(script, position - 1));
            current = PartialStatement { start: position, ..PartialStatement::default() };
        } else {
            current.add(token);
        }
    }
    statements.extend(current.finish(script, script.len()));
    statements
}

/// A statement whose end has not been found yet.
#[derive(Default)]
struct PartialStatement {
    /// Where it starts in the script.
    start: usize,
    /// Whether it has more than white space and comments.
    has_code: bool,
    /// How many parentheses and blocks are open. A semicolon inside one ends nothing.
    depth: i32,
    words: Vec<String>,
}

impl PartialStatement {
    fn add(&mut self, token: &str) {
        self.has_code = true;
        let is_quoted =
            token.ends_with(['\'', '"']) || (token.starts_with('$') && token.ends_with('$'));
        let is_constant = is_quoted && !token.starts_with('"');
        if !is_constant || self.starts_with("do") {
            let words = token.split(|c| !is_word(c) || c == '$').filter(|word| !word.is_empty());
            self.words.extend(words.map(str::to_ascii_lowercase));
        }
        // The body of a function may stand between BEGIN ATOMIC and END.
        let in_routine = self.starts_with("create")
            && self.words.iter().take(4).any(|word| word == "function" || word == "procedure");
        self.depth += match token.to_ascii_lowercase().as_str() {
            "(" => 1,
            ")" => -1,
            "begin" | "case" if in_routine => 1,
            "end" if in_routine => -1,
            _ => 0,
        };
    }

    fn starts_with(&self, word: &str) -> bool {
        self.words.first().is_some_and(|first| first == word)
    }

    fn finish(self, script: &str, end: usize) -> Option<Statement<'_>> {
        if !self.has_code {
            return None;
        }
        Some(Statement { text: &script[self.start..end], end, words: self.words })
    }
}

pub(super) fn without_leading_comments(statement: &str) -> &str {
    let mut rest = statement.trim_ascii_start();
    while rest.starts_with("--") {
        rest = rest[token_length(rest)..].trim_ascii_start();
    }
    rest
}

/// The words of a statement that are in no kind of quotes, in lower case.
pub(super) fn bare_words(statement: &str) -> Vec<String> {
    tokens(statement)
        .filter(|token| !token.starts_with('$') && token.chars().all(is_word))
        .map(str::to_ascii_lowercase)
        .collect()
}

/// The words, constants, comments and single characters of `text`, with nothing left out.
pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (token, rest) = text.split_at(token_length(text));
        text = rest;
        Some(token)
    })
}

/// The length of the word, constant, comment or single character that `text` starts with.
fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word_length = text.find(|c| !is_word(c)).unwrap_or(text.len());
    match bytes {
        [b'-', b'-', ..] => text.find(['\n', '\r']).unwrap_or(text.len()),
        [b'/', b'*', ..] => block_comment_length(bytes),
        // A doubled quote reads as two tokens, which splits the same.
        [b'\'' | b'"', ..] => through(1, &text[..1]),
        [b'e' | b'E', b'\'', ..] => escape_string_length(bytes),
        // A constant between two tags such as `$body$`. `$1` is a parameter.
        [b'$', next, ..] if !next.is_ascii_digit() && text[1..word_length].contains('$') => {
            let tag = &text[..through(1, "$")];
            through(tag.len(), tag)
        }
        _ => word_length.max(1),
    }
}

/// The length of the `/* */` comment that `bytes` start with. Such comments nest.
fn block_comment_length(bytes: &[u8]) -> usize {
    let mut at = 2;
    let mut depth = 1;
    while depth > 0 && at < bytes.len() {
        if bytes[at..].starts_with(b"/*") {
            depth += 1;
            at += 2;
        } else if bytes[at..].starts_with(b"*/") {
            depth -= 1;
            at += 2;
        } else {
            at += 1;
        }
    }
    at
}

/// The length of the `E'...'` constant that `bytes` start with.
fn escape_string_length(bytes: &[u8]) -> usize {
    let mut at = 2;
    while at < bytes.len() {
        match bytes[at..] {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let statements = [
            "SELECT 'a;''b', \"c;\", E'\\';é', $$;$$, $x$ $$; $x$, a$b, $1",
            " /* ; /* ; */ ; */ COMMIT -- ;\n",
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
        ];
        let script = format!(";{}; -- end", statements.join(";"));
        let found = split(&script);
        assert_eq!(found.iter().map(|statement| statement.text).collect::<Vec<_>>(), statements);
        assert_eq!(found[1].words, ["commit"]);
    }

    #[test]
    fn a_constant_has_words_only_in_a_do_block() {
        let words = |script| split(script).remove(0).words;
        assert_eq!(words("SELECT 'Commit', \"SetVal\""), ["select", "setval"]);
        assert_eq!(words("DO $$ BEGIN COMMIT; END $$"), ["do", "begin", "commit", "end"]);
    }

    #[test]
    fn bare_words_leave_out_all_that_is_quoted() {
        assert_eq!(bare_words("GRANT \"on\" 'a' $$b$$ /* c */ TO Me"), ["grant", "to", "me"]);
    }

    #[test]
    fn only_leading_comments_are_taken_off() {
        assert_eq!(without_leading_comments("\n--\n-- a\nSELECT 1 -- b"), "SELECT 1 -- b");
    }

    #[test]
    fn a_script_that_is_cut_short_anywhere_is_still_split() {
        let script = "é E'\\é''' /* é /*/ */ $é$ $$ $é$ \"é\" $";
        for (end, _) in script.char_indices().skip(1) {
            assert_eq!(split(&script[..end]).len(), 1);
        }
    }
}
