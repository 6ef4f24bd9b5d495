//! Passwords, and keeping them out of the URLs that are stored and shown.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A password. It is neither serialised nor printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Secret {
    /// Wraps a password.
    pub fn new(password: impl Into<String>) -> Self {
        Self(password.into())
    }

    /// The password itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// A URL in its parts, which are still percent-encoded.
///
/// People paste passwords without encoding them, so `@`, `/` and `?` may occur in one.
#[derive(Clone, Default)]
pub struct Url {
    /// What comes before `://`.
    pub scheme: String,
    /// Empty if there is none.
    pub user: String,
    /// From the login or from the `password` parameter, decoded.
    pub secret: Option<Secret>,
    /// The host and port.
    pub authority: String,
    /// Without its first slash.
    pub path: String,
    /// The other parameters, each as `key=value`.
    pub parameters: Vec<String>,
}

impl Url {
    /// Splits `text`, if it has a scheme.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (rest, query) = split_query(rest);
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let parameters = query.split('&').filter(|parameter| !parameter.is_empty());
        let mut in_query = parameters.clone().filter_map(|pair| pair.strip_prefix("password="));
        let password = in_query.next_back().unwrap_or(password);
        Some(Self {
            scheme: scheme.to_owned(),
            user: user.to_owned(),
            secret: if password.is_empty() { None } else { Some(Secret(Self::decode(password))) },
            authority: authority.to_owned(),
            path: path.to_owned(),
            parameters: parameters
                .filter(|pair| !pair.starts_with("password="))
                .map(String::from)
                .collect(),
        })
    }

    /// The URL, with its password if it has one.
    pub fn expose(&self) -> String {
        let password = self.secret.as_ref().map(|secret| format!(":{}", Self::encode(&secret.0)));
        let login = format!("{}{}", self.user, password.unwrap_or_default());
        let at = if login.is_empty() { "" } else { "@" };
        let mark = if self.parameters.is_empty() { "" } else { "?" };
        let Self { scheme, authority, path, .. } = self;
        format!("{scheme}://{login}{at}{authority}/{path}{mark}{}", self.parameters.join("&"))
    }

    /// Makes text fit to be a part.
    pub fn encode(text: &str) -> String {
        utf8_percent_encode(text, RESERVED).to_string()
    }

    /// The text of a part.
    pub fn decode(part: &str) -> String {
        percent_decode_str(part).decode_utf8_lossy().into_owned()
    }
}

/// Splits what follows a URL's scheme at the `?` that starts its query.
///
/// A `?` before an `@` may be part of a password. It starts the query only if it comes after the
/// login or a slash, and is followed by `key=`.
fn split_query(text: &str) -> (&str, &str) {
    for (at, _) in text.match_indices('?') {
        let before = &text[..at];
        let after = &text[at + 1..];
        let has_key = after.split_once('=').is_some_and(|(key, _)| {
            !key.is_empty() && key.chars().all(|c| c.is_alphabetic() || c == '_')
        });
        if !after.contains('@') || (has_key && before.contains(['/', '@'])) {
            return (before, after);
        }
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_wherever_it_is() {
        for (url, password, rest) in [
            ("pg://app:s3/c@ret@db:5/shop", "s3/c@ret", "pg://app@db:5/shop"),
            ("pg://app:a?b=c@db/shop?sslmode=x", "a?b=c", "pg://app@db/shop?sslmode=x"),
            ("pg://app@db/shop?password=p@ss&port=5", "p@ss", "pg://app@db/shop?port=5"),
            ("pg://:%25%20@/shop", "% ", "pg:///shop"),
        ] {
            let mut parsed = Url::parse(url).unwrap();
            assert_eq!(Url::parse(&parsed.expose()).unwrap().secret, parsed.secret);
            assert_eq!(parsed.secret.take().unwrap().expose(), password);
            assert_eq!(parsed.expose(), rest);
        }
    }
}
