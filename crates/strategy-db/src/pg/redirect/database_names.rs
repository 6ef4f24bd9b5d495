//! Finding the places where SQL names a database.

use std::ops::Range;

use crate::pg::{
    dump::ascii_shadow,
    lexer::{is_word, tokens},
};

/// How far code inside code is followed, as in `DO $$ ... EXECUTE '...' $$`.
const MAX_DEPTH: usize = 4;
/// In a block of code, a statement may begin after these.
const BLOCK_WORDS: [&str; 4] = ["begin", "then", "else", "loop"];
/// The statements that can have `ON DATABASE`.
const ON_DATABASE_WORDS: [&str; 4] = ["grant", "revoke", "comment", "security"];

/// What a statement does with the database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    Created,
    /// The database of the mention before this one gets this name.
    NewName,
    /// It is a constant that a catalog's `datname` is compared with.
    LookedUp,
    Other,
}

#[derive(Debug)]
pub(super) struct Mention {
    /// Where it is in the SQL, with its quotes.
    pub(super) range: Range<usize>,
    /// `None` if it is written with escapes, or not in UTF-8.
    pub(super) name: Option<String>,
    pub(super) usage: Usage,
}

/// The mentions in `sql`, in their order.
pub(super) fn find(sql: &[u8]) -> Vec<Mention> {
    if !may_name_database(sql) {
        return Vec::new();
    }
    let mut finder = Finder { sql, shadow: &ascii_shadow(sql), mentions: Vec::new() };
    finder.search(0..sql.len(), 0);
    finder.mentions
}

/// A quick look, which spares nearly all SQL from being taken apart.
fn may_name_database(sql: &[u8]) -> bool {
    memchr::memchr2_iter(b'd', b'D', sql).any(|at| {
        let is = |start: usize, word: &[u8]| {
            sql.get(start..start + word.len()).is_some_and(|found| found.eq_ignore_ascii_case(word))
        };
        is(at, b"database") || is(at, b"datname") || is(at.saturating_sub(4), b"reindex")
    })
}

struct Token<'a> {
    text: &'a str,
    range: Range<usize>,
}

impl Token<'_> {
    fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// Where the text between its quotes is, if it is a whole constant without escapes.
    fn constant(&self) -> Option<Range<usize>> {
        let quote_size = match self.text.as_bytes() {
            [b'\'', ..] => 1,
            [b'$', ..] => self.text[1..].find('$')? + 2,
            [b'e' | b'E', b'\'', .., b'\''] if !self.text.contains('\\') => {
                return Some(self.range.start + 2..self.range.end - 1);
            }
            _ => return None,
        };
        let (quote, rest) = self.text.split_at(quote_size);
        rest.ends_with(quote).then(|| self.range.start + quote_size..self.range.end - quote_size)
    }
}

/// What follows `words`, if `tokens` begin with them.
fn after<'t, 'a>(tokens: &'t [Token<'a>], words: &[&str]) -> Option<&'t [Token<'a>]> {
    let (start, rest) = tokens.split_at_checked(words.len())?;
    start.iter().zip(words).all(|(token, word)| token.is(word)).then_some(rest)
}

/// `tokens` without the optional `words` at their start.
fn skip<'t, 'a>(tokens: &'t [Token<'a>], words: &[&str]) -> &'t [Token<'a>] {
    after(tokens, words).unwrap_or(tokens)
}

/// What follows the first occurrence of `words`.
fn after_first<'t, 'a>(tokens: &'t [Token<'a>], words: &[&str]) -> Option<&'t [Token<'a>]> {
    (0..tokens.len()).find_map(|start| after(&tokens[start..], words))
}

struct Finder<'a> {
    sql: &'a [u8],
    /// The SQL as text of the same length, since a client may use any encoding.
    shadow: &'a str,
    mentions: Vec<Mention>,
}

impl<'a> Finder<'a> {
    /// The tokens in `range`, without white space and comments.
    fn tokens(&self, range: Range<usize>) -> Vec<Token<'a>> {
        let mut found: Vec<Token> = Vec::new();
        let mut end = range.start;
        for text in tokens(&self.shadow[range]) {
            let mut start = end;
            end += text.len();
            if text.trim().is_empty() || text.starts_with("--") || text.starts_with("/*") {
                continue;
            }
            // The lexer ends a token at a doubled quote.
            let goes_on = |last: &mut Token| {
                last.range.end == start
                    && text.starts_with(['"', '\''])
                    && last.text.starts_with(&text[..1])
            };
            if let Some(last) = found.pop_if(goes_on) {
                start = last.range.start;
            }
            found.push(Token { text: &self.shadow[start..end], range: start..end });
        }
        found
    }

    fn search(&mut self, range: Range<usize>, depth: usize) {
        let is_in_block = depth > 0;
        let ends_statement =
            |token: &Token| token.is(";") || (is_in_block && token.is_any(&BLOCK_WORDS));
        for statement in self.tokens(range).split(ends_statement) {
            self.search_statement(statement);
            self.search_lookups(statement);
            let runs_code = statement
                .first()
                .is_some_and(|first| first.is("do") || (is_in_block && first.is("execute")));
            if runs_code && depth < MAX_DEPTH {
                for code in statement.iter().filter_map(Token::constant) {
                    self.search(code, depth + 1);
                }
            }
        }
        if !is_in_block {
            self.mentions.sort_by_key(|mention| mention.range.start);
        }
    }

    fn search_statement(&mut self, statement: &[Token]) -> Option<()> {
        let first = statement.first()?;
        if let Some(rest) = after(statement, &["create", "database"]) {
            let options = self.take_name(rest, Usage::Created)?;
            let at =
                options.iter().position(|token| token.is_any(&["template", "\"template\""]))?;
            self.take_name(skip(&options[at + 1..], &["="]), Usage::Other)?;
        } else if let Some(rest) = after(statement, &["drop", "database"]) {
            self.take_name(skip(rest, &["if", "exists"]), Usage::Other)?;
        } else if let Some(rest) = after(statement, &["alter", "database"]) {
            let action = self.take_name(rest, Usage::Other)?;
            self.take_name(after(action, &["rename", "to"])?, Usage::NewName)?;
        } else if first.is("alter") && statement.get(1)?.is_any(&["role", "user"]) {
            self.take_name(after_first(statement, &["in", "database"])?, Usage::Other)?;
        } else if first.is("reindex") {
            let rest = after_first(statement, &[")"]).unwrap_or(&statement[1..]);
            let rest = after(rest, &["database"]).or_else(|| after(rest, &["system"]))?;
            self.take_name(skip(rest, &["concurrently"]), Usage::Other)?;
        } else if first.is_any(&ON_DATABASE_WORDS) {
            let mut rest = after_first(statement, &["on", "database"])?;
            loop {
                rest = after(self.take_name(rest, Usage::Other)?, &[","])?;
            }
        }
        Some(())
    }

    /// Scripts look whether a database exists, and end its connections, before they drop it.
    fn search_lookups(&mut self, statement: &[Token]) {
        for window in statement.windows(3) {
            if let Some([value]) = after(window, &["datname", "="])
                && value.constant().is_some()
                && let Some(name) = self.name_in(value)
            {
                let range = value.range.clone();
                self.mentions.push(Mention { range, name: Some(name), usage: Usage::LookedUp });
            }
        }
    }

    /// Notes the name that `tokens` begin with, and returns what follows it.
    fn take_name<'t, 'b>(
        &mut self,
        tokens: &'t [Token<'b>],
        usage: Usage,
    ) -> Option<&'t [Token<'b>]> {
        let (token, rest) = tokens.split_first()?;
        if !token.text.starts_with(|c| is_word(c) || c == '"' || c == '\'') {
            return None;
        }
        // `U&"..."` has escapes, and a constant may go on in the next line.
        let goes_on = rest.first().is_some_and(|next| next.is("&") || next.text.starts_with('\''));
        let name = if goes_on { None } else { self.name_in(token) };
        self.mentions.push(Mention { range: token.range.clone(), name, usage });
        Some(rest)
    }

    fn name_in(&self, token: &Token) -> Option<String> {
        let text = |range: Range<usize>| str::from_utf8(&self.sql[range]).ok();
        let whole = text(token.range.clone())?;
        if let Some(quoted) = whole.strip_prefix('"') {
            return Some(quoted.strip_suffix('"')?.replace("\"\"", "\""));
        }
        match token.constant() {
            Some(range) if whole.starts_with('$') => Some(text(range)?.to_owned()),
            Some(range) => Some(text(range)?.replace("''", "'")),
            None => whole.chars().all(is_word).then(|| whole.to_ascii_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names in `sql`, with `?` for one that cannot be read.
    fn names(sql: impl AsRef<[u8]>) -> String {
        let names = find(sql.as_ref()).into_iter().map(|found| found.name.unwrap_or("?".into()));
        names.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_statement_that_names_a_database_is_found() {
        for (sql, expected) in [
            ("CREATE DATABASE a WITH OWNER me TEMPLATE = b", "a b"),
            ("create database template template 'B'", "template B"),
            ("CREATE DATABASE a TEMPLATE $x$b$x$; CREATE DATABASE c \"template\" E'd'", "a b c d"),
            ("DROP/* x */DATABASE -- y\n IF EXISTS Shop WITH (FORCE)", "shop"),
            ("DROP\x0bDATABASE\"A \"\"b\"\" é\"", "A \"b\" é"),
            ("SELECT 1; ALTER DATABASE a RENAME TO b; ALTER DATABASE c SET x TO d", "a b c"),
            ("COMMENT ON DATABASE a IS 'b'; SECURITY LABEL FOR p ON DATABASE c IS 'd'", "a c"),
            ("GRANT ALL ON DATABASE a, \"b\" TO c, d; REVOKE ALL ON DATABASE e FROM f", "a b e"),
            ("ALTER ROLE me IN DATABASE a RESET ALL", "a"),
            ("REINDEX (VERBOSE) DATABASE CONCURRENTLY a", "a"),
            ("REINDEX SYSTEM a", "a"),
            ("SELECT pid FROM pg_stat_activity s WHERE s.datname='a' AND usename = 'b'", "a"),
        ] {
            assert_eq!(names(sql), expected, "{sql}");
        }
    }

    #[test]
    fn a_block_of_code_is_looked_into() {
        let block = "DO $$ BEGIN IF true THEN ALTER DATABASE a SET x = 1; END IF;
                     EXECUTE 'GRANT ALL ON DATABASE b TO me'; RAISE 'DROP DATABASE c';
                     EXECUTE format('ALTER DATABASE %I SET x = 1', current_database()); END $$";
        assert_eq!(names(block), "a b");
    }

    #[test]
    fn data_and_other_objects_are_left_alone() {
        for sql in [
            "INSERT INTO log VALUES ('; DROP DATABASE a', $$; DROP DATABASE a$$) -- DROP DATABASE a",
            "ALTER TABLE a DROP database CASCADE",
            "SELECT * FROM a JOIN b ON database IS NULL WHERE datname = $1 OR datname = a",
            "GRANT a TO database; REINDEX TABLE a",
        ] {
            assert_eq!(names(sql), "", "{sql}");
        }
    }

    #[test]
    fn a_name_with_escapes_or_in_another_encoding_is_not_guessed() {
        assert_eq!(names(r#"DROP DATABASE U&"\0061""#), "?");
        assert_eq!(names(r"CREATE DATABASE a TEMPLATE E'\142'"), "a ?");
        assert_eq!(names("CREATE DATABASE a TEMPLATE 'b'\n'c'"), "a ?");
        assert_eq!(names(b"DROP DATABASE caf\xe9"), "?");
        assert_eq!(names(b"COMMENT ON DATABASE a IS 'caf\xe9'"), "a");
    }

    #[test]
    fn sql_may_be_cut_short_anywhere() {
        let sql =
            "DO $a$ EXECUTE 'CREATE DATABASE \"é\"\"\" TEMPLATE $$'; $a$; DO E'' '' $ datname = '";
        for end in 0..=sql.len() {
            find(&sql.as_bytes()[..end]);
        }
    }
}
