//! Reading a password file such as `~/.pgpass`.

/// What a password is wanted for.
pub(super) struct Login<'a> {
    pub(super) host: &'a str,
    pub(super) port: &'a str,
    pub(super) database: &'a str,
    pub(super) user: &'a str,
}

/// The password on the first line of `file` whose other fields match `login`.
pub(super) fn find_password(file: &str, login: &Login) -> Option<String> {
    let matches = |field: &str, wanted: &str| field == "*" || field == wanted;
    for line in file.lines().filter(|line| !line.starts_with('#')) {
        if let [host, port, database, user, password, ..] = &fields(line)[..]
            && matches(host, login.host)
            && matches(port, login.port)
            && matches(database, login.database)
            && matches(user, login.user)
        {
            return Some(password.clone());
        }
    }
    None
}

/// Splits a line at its colons. A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or(character)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGIN: Login = Login { host: "::1", port: "5432", database: "shop", user: "me" };

    #[test]
    fn the_first_matching_line_wins() {
        let file =
            "#*:*:*:*:comment\n*:*:*:you:other\n*:*:*:me\n*:5432:shop:me:first\n*:*:*:*:second";
        assert_eq!(find_password(file, &LOGIN).unwrap(), "first");
        assert_eq!(find_password("*:5433:*:*:other", &LOGIN), None);
    }

    #[test]
    fn a_backslash_escapes_a_colon_and_itself() {
        assert_eq!(find_password(r"\:\:1:*:*:*:a\:b\\c:ignored", &LOGIN).unwrap(), r"a:b\c");
    }
}
