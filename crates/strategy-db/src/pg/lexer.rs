//! Splitting a script into statements, as psql does.
//!
//! Nothing is entrusted to this: the server refuses a prepared statement that is really two.

/// A statement, and its words in lower case. Constants in quotes have none, except that those
/// of a `DO` block are its code.
pub(super) struct Statement<'a> {
    pub(super) text: &'a str,
    /// Where the text ends in the script.
    pub(super) end: usize,
    pub(super) words: Vec<String>,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

pub(super) fn split(script: &str) -> Vec<Statement<'_>> {
    let (mut statements, mut words) = (Vec::new(), Vec::<String>::new());
    let (mut start, mut position, mut depth, mut is_blank) = (0, 0, 0, true);
    while position < script.len() {
        let token = &script[position..position + token_length(&script[position..])];
        position += token.len();
        let is_quoted =
            token.ends_with(['\'', '"']) || (token.starts_with('$') && token.ends_with('$'));
        if token.trim_ascii().is_empty() || token.starts_with("--") || token.starts_with("/*") {
            continue;
        }
        if token == ";" && depth <= 0 {
            statements.extend((!is_blank).then(|| Statement {
                text: &script[start..position - 1],
                end: position - 1,
                words: std::mem::take(&mut words),
            }));
            (start, depth, is_blank) = (position, 0, true);
            continue;
        }
        is_blank = false;
        if !is_quoted || token.starts_with('"') || words.first().is_some_and(|first| first == "do")
        {
            words.extend(
                token
                    .split(|c| !is_word(c) || c == '$')
                    .filter(|word| !word.is_empty())
                    .map(str::to_ascii_lowercase),
            );
        }
        // The body of a function may stand between BEGIN ATOMIC and END.
        let in_routine = words.first().is_some_and(|first| first == "create")
            && words.iter().take(4).any(|word| word == "function" || word == "procedure");
        depth += match token.to_ascii_lowercase().as_str() {
            "(" => 1,
            ")" => -1,
            "begin" | "case" if in_routine => 1,
            "end" if in_routine => -1,
            _ => 0,
        };
    }
    statements.extend((!is_blank).then(|| Statement {
        text: &script[start..],
        end: script.len(),
        words,
    }));
    statements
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
    let (mut words, mut rest) = (Vec::new(), statement);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        if !token.starts_with('$') && token.chars().all(is_word) {
            words.push(token.to_ascii_lowercase());
        }
    }
    words
}

/// The length of the word, constant, comment or single character that `text` starts with.
fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word = text.find(|c| !is_word(c)).unwrap_or(text.len());
    match bytes {
        [b'-', b'-', ..] => text.find(['\n', '\r']).unwrap_or(text.len()),
        [b'/', b'*', ..] => {
            let (mut at, mut depth) = (2, 1);
            while depth > 0 && at < bytes.len() {
                let change = i32::from(bytes[at..].starts_with(b"/*"))
                    - i32::from(bytes[at..].starts_with(b"*/"));
                (at, depth) = (at + 1 + change.unsigned_abs() as usize, depth + change);
            }
            at
        }
        [b'\'' | b'"', ..] => through(1, &text[..1]),
        [b'e' | b'E', b'\'', ..] => {
            let mut at = 2;
            while at < bytes.len() && (bytes[at] != b'\'' || bytes.get(at + 1) == Some(&b'\'')) {
                at += if matches!(bytes[at], b'\\' | b'\'') { 2 } else { 1 };
            }
            text.len().min(at + 1)
        }
        [b'$', next, ..] if !next.is_ascii_digit() && text[1..word].contains('$') => {
            let tag = &text[..through(1, "$")];
            through(tag.len(), tag)
        }
        _ => word.max(1),
    }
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
    fn a_script_that_is_cut_short_anywhere_is_still_split() {
        let script = "é E'\\é''' /* é /*/ */ $é$ $$ $é$ \"é\" $";
        for (end, _) in script.char_indices().skip(1) {
            assert_eq!(split(&script[..end]).len(), 1);
        }
    }
}
