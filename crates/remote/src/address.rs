//! Where a remote is.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, Result, Url, text};

const FORMS: &str = "Write it as s3://BUCKET/PREFIX or file:///PATH.";

/// Where a remote is. It is shown as a URL that [`Address::parse`] reads back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// In a bucket of an S3-compatible service.
    S3 {
        /// The bucket's name.
        bucket: String,
        /// What the names of its files start with. It has no slash at either end.
        prefix: String,
    },
    /// In the directory with this absolute path.
    Directory(PathBuf),
}

impl Address {
    /// Reads a URL. A relative path in it starts at `directory`.
    pub fn parse(url: &str, directory: &Path) -> Result<Self> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "s3" => Self::in_bucket(rest),
            "file" if !rest.is_empty() => Self::in_directory(&Url::decode(rest), directory),
            // It may hold a password, so it is not repeated.
            _ if url.contains('@') => Err(invalid("that is no remote".to_owned(), FORMS)),
            _ => Err(invalid(format!("`{}` is no remote", text::escape(url)), FORMS)),
        }
    }

    fn in_bucket(rest: &str) -> Result<Self> {
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
        if bucket.is_empty() || !bucket.chars().all(is_allowed) {
            let hint = "Write s3://BUCKET/PREFIX. The server goes in AWS_ENDPOINT_URL, \
                        and the login in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
            return Err(invalid("the remote does not start with a bucket's name".to_owned(), hint));
        }
        let parts: Vec<&str> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        let prefix = parts.join("/");
        if object_store::path::Path::parse(&prefix).is_err() {
            let message = format!("`{}` cannot be a prefix in a bucket", text::escape(prefix));
            return Err(invalid(message, "Leave out `.`, `..` and control characters."));
        }
        Ok(Self::S3 { bucket: bucket.to_owned(), prefix })
    }

    fn in_directory(path: &str, directory: &Path) -> Result<Self> {
        let path = match (path.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => directory.join(path),
        };
        if !path.is_absolute() {
            return Err(invalid(format!("{} is not an absolute path", text::path(path)), FORMS));
        }
        Ok(Self::Directory(path.components().collect()))
    }

    /// A name for files that concern this remote.
    pub fn fingerprint(&self) -> String {
        blake3::hash(self.to_string().as_bytes()).to_hex()[..16].to_owned()
    }
}

fn invalid(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_hint(hint)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Directory(path) => {
                f.write_str("file://")?;
                for c in path.to_string_lossy().chars() {
                    if c == '%' || c.is_control() {
                        f.write_str(&Url::encode(&c.to_string()))?;
                    } else {
                        write!(f, "{c}")?;
                    }
                }
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::parse(url, Path::new("/here"))
    }

    #[test]
    fn every_spelling_of_a_remote_is_shown_alike() {
        for (written, shown) in [
            ("s3://work", "s3://work"),
            (" S3://work//a/b/\n", "s3://work/a/b"),
            ("file://backup/./a/", "file:///here/backup/a"),
            ("file:///my%20disk/100%25%0A", "file:///my disk/100%25%0A"),
        ] {
            let address = parse(written).unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(parse(shown).unwrap(), address);
        }
    }

    #[test]
    fn what_is_no_remote_is_refused_and_a_password_is_not_repeated() {
        for url in
            ["", "/a", "file://", "s3://", "s3://a/../b", "s3://me:hush@a", "ftp://me:hush@a"]
        {
            let error = parse(url).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{url}");
            assert!(!error.describe().contains("hush"));
        }
    }
}
