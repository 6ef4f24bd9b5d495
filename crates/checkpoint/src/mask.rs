//! Keeping passwords out of the labels and command lines that are stored.

use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "***";
/// How the names of variables, parameters and options that hold a secret end.
const SECRET_NAME: &str =
    "(?:password|passwd|_pwd|_pass|secret|token|api[_-]?key|(?:secret|access)_key|(?-i:_KEY))";

/// In each pattern, the groups `before` and `after` stay, and the rest of the match is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let quoted = r#"(?:'[^']*'|"[^"]*"|\\"[^"]*")"#;
    let value = format!(r#"(?:{quoted}|[^\s&;'"]+)"#);
    let patterns = [
        // People paste passwords without encoding them, so one ends only at the last `@`.
        r"(?P<before>://[^\s:/@]*:)\S+(?P<after>@)".to_owned(),
        // A token stands in the user's place, and is longer than a name.
        r"(?P<before>https?://)[\w-]{20,}(?P<after>@)".to_owned(),
        format!(r"(?i)(?P<before>{SECRET_NAME}=){value}"),
        // As in source code and JSON.
        format!(r#"(?i)(?P<before>{SECRET_NAME}(?: += *|\\?["']: *)){quoted}"#),
        format!(r"(?i)(?P<before>(?:^|\s)--[\w-]*{SECRET_NAME}\s+){value}"),
        r#"(?i)(?P<before>authorization:\s*\w+\s+)[^\s'"]+"#.to_owned(),
        r#"(?i)(?P<before>\bx-[\w-]*(?:key|token):\s*)[^\s'"]+"#.to_owned(),
        r#"(?P<before>\bcurl\s(?:[^|;&]*\s)?(?:-u|--user)\s*['"]?[^\s:]*:)[^\s'"]+"#.to_owned(),
        format!(r"(?P<before>\b(?:mysql|mariadb)[\w-]*\s(?:[^|;&]*?\s)??-p){value}"),
        r"(?i)(?P<before>\s(?:password|identified by)\s+)'[^']*'".to_owned(),
        // As people write in a prompt. A word of letters alone is prose: "the token is invalid".
        format!(
            r"(?i)(?P<before>(?:{SECRET_NAME}|api key)(?:\s*:\s+|\s+is\s+))(?:{quoted}|`[^`]*`|[a-z]*[0-9_!@#$%^&+/=]\S*)"
        ),
        // Keys that their issuers mark.
        r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|pypi-|AIza)[\w-]{20,}".to_owned(),
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+".to_owned(),
        r"(?P<before>\bBearer\s+)[\w.~+/=-]{16,}".to_owned(),
        r"(?P<before>-----BEGIN [A-Z ]*PRIVATE KEY-----)[\w\s+/=\\]+".to_owned(),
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
    let mut option = "";
    for word in words {
        // What a word means can depend on the program, and on the option before it.
        let context = format!("{} {option} ", words[0]);
        let in_context = |word: &str| {
            mask_secrets(&format!("{context}{word}")).strip_prefix(&context).map(str::to_owned)
        };
        // If any word at all would be masked here, the whole of this one is a secret.
        if in_context("x").as_deref() == Some(MASK) {
            masked.push(MASK.to_owned());
        } else {
            masked.push(in_context(word).unwrap_or_else(|| mask_secrets(word)));
        }
        option = if word.starts_with('-') { word } else { "" };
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
            ("git clone https://ghp_0123456789abcdefghij@host/r", "git clone https://***@host/r"),
            (r#"sh -c "TOKEN=\"a b\" make""#, r#"sh -c "TOKEN=*** make""#),
            (r#"echo 'SECRET_KEY = "pw"' >> s.py"#, "echo 'SECRET_KEY = ***' >> s.py"),
            (r#"http -d '{"password": "pw"}'"#, r#"http -d '{"password": ***}'"#),
            (
                "DB_PASS=a STRIPE_KEY=b primary_key=True",
                "DB_PASS=*** STRIPE_KEY=*** primary_key=True",
            ),
            ("curl -H 'X-API-Key: abc' -u bob:pw url", "curl -H 'X-API-Key: ***' -u bob:*** url"),
            ("mysql -uroot -ppw shop; mkdir -pv a", "mysql -uroot -p*** shop; mkdir -pv a"),
            ("docker run -u 1:1 https://bob@host", "docker run -u 1:1 https://bob@host"),
            ("curl http://host:8000/ password.py", "curl http://host:8000/ password.py"),
        ] {
            assert_eq!(mask_secrets(text), masked);
        }
    }

    #[test]
    fn a_value_in_the_next_word_is_masked() {
        let words = ["tool", "--api-key", "abc", "--token=def", "file"].map(String::from);
        assert_eq!(mask_command(&words), ["tool", "--api-key", "***", "--token=***", "file"]);
        let words = ["curl", "-u", "bob:pw", "a:b"].map(String::from);
        assert_eq!(mask_command(&words), ["curl", "-u", "bob:***", "a:b"]);
    }
}
