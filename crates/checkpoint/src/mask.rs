//! Keeping passwords out of the labels and command lines that are stored.

use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "***";
/// How the names of variables, parameters and options that hold a secret end.
const SECRET_NAME: &str = "(?:password|passwd|_pwd|secret|token|api[_-]?key|(?:secret|access)_key)";

/// In each, the group `before` stays, and the rest of the match, but for `after`, is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"(?:'[^']*'|"[^"]*"|[^\s&;'"]+)"#;
    let patterns = [
        // People paste passwords without encoding them, so one ends only at the last `@`.
        r"(?P<before>://[^\s:/@]*:)\S+(?P<after>@)".to_owned(),
        format!(r"(?i)(?P<before>{SECRET_NAME}=){value}"),
        format!(r"(?i)(?P<before>(?:^|\s)--[\w-]*{SECRET_NAME}\s+){value}"),
        r#"(?i)(?P<before>authorization:\s*\w+\s+)[^\s'"]+"#.to_owned(),
        r"(?i)(?P<before>\s(?:password|identified by)\s+)'[^']*'".to_owned(),
    ];
    let compile = |pattern: &String| Regex::new(pattern).expect("the patterns are constant");
    patterns.iter().map(compile).collect()
});

/// `text`, with `***` for each password or token that can be recognised in it.
#[doc(hidden)]
pub fn mask_secrets(text: &str) -> String {
    let mut masked = text.to_owned();
    for pattern in PATTERNS.iter() {
        masked = pattern.replace_all(&masked, format!("${{before}}{MASK}${{after}}")).into_owned();
    }
    masked
}

/// The same for a command line, in which an option's value may be the next word.
pub(crate) fn mask_command(words: &[String]) -> Vec<String> {
    let mut masked = Vec::new();
    let mut follows_option = false;
    for word in words {
        masked.push(if follows_option { MASK.to_owned() } else { mask_secrets(word) });
        follows_option = word.starts_with("--")
            && mask_secrets(&format!("{word} x")) == format!("{word} {MASK}");
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_nothing_else() {
        for (text, masked) in [
            ("psql postgres://app:s3/c@ret@db/shop -c x", "psql postgres://app:***@db/shop -c x"),
            ("redis://:pw@host and pg://a:b@c", "redis://:***@host and pg://a:***@c"),
            ("pg://db/shop?password=pw&port=5", "pg://db/shop?password=***&port=5"),
            ("PGPASSWORD='a b' GH_TOKEN=x make", "PGPASSWORD=*** GH_TOKEN=*** make"),
            ("login --password pw --user me", "login --password *** --user me"),
            ("curl -H 'Authorization: Bearer abc'", "curl -H 'Authorization: Bearer ***'"),
            ("ALTER ROLE a PASSWORD 'pw'", "ALTER ROLE a PASSWORD ***"),
            ("curl http://host:8000/ password.py", "curl http://host:8000/ password.py"),
        ] {
            assert_eq!(mask_secrets(text), masked);
        }
    }

    #[test]
    fn a_value_in_the_next_word_is_masked() {
        let words = ["tool", "--api-key", "abc", "--token=def", "file"].map(String::from);
        assert_eq!(mask_command(&words), ["tool", "--api-key", "***", "--token=***", "file"]);
    }
}
