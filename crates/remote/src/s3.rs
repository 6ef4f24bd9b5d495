//! Setting up the client of an S3-compatible service, from the usual variables.

use std::{env, time::Duration};

use object_store::{
    RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
};
use retake_sandbox_core::{Error, ErrorKind, Result};

/// With any of these set, the client finds its credentials without asking an instance's metadata.
const LOGINS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
];
/// The settings that go into a header, where a line break cannot stand.
const IN_HEADERS: [&str; 4] =
    ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"];
/// Several bundles at once must get through a slow line in this time.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// A variable's value. A file of variables that was saved on Windows leaves a return at its end.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn client(bucket: &str) -> Result<AmazonS3> {
    require_login()?;
    let mut builder = AmazonS3Builder::new().with_config(
        AmazonS3ConfigKey::Client(object_store::ClientConfigKey::Timeout),
        format!("{}s", REQUEST_TIMEOUT.as_secs()),
    );
    for (name, _) in env::vars_os() {
        if let Some(name) = name.to_str().filter(|name| name.starts_with("AWS_"))
            && let Ok(key) = name.to_ascii_lowercase().parse()
            && let Some(value) = variable(name)
        {
            if IN_HEADERS.contains(&name) && !value.chars().all(|c| c.is_ascii_graphic()) {
                return Err(invalid(name, "Set it to the value alone, with no spaces."));
            }
            builder = builder.with_config(key, value);
        }
    }
    for name in ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
        let Some(endpoint) = variable(name) else { continue };
        let url = reqwest::Url::parse(&endpoint).ok().filter(|_| !endpoint.contains(' '));
        match url.as_ref().map(reqwest::Url::scheme) {
            Some("http") => builder = builder.with_allow_http(true),
            Some("https") => {}
            _ => return Err(invalid(name, "Write it as https://HOST:PORT or http://HOST:PORT.")),
        }
    }
    // It fails only if the program has chosen a provider already, and that one serves as well.
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and is far quicker to build"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    // `Bucket` retries by itself, since the client gives up on a listing that is cut off.
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let builder = builder.with_bucket_name(bucket).with_retry(no_retries);
    builder.with_disable_bulk_delete(true).build().map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "the settings for S3 cannot be used")
            .with_source(cause.to_string())
            .with_hint("Check the variables that start with AWS_.")
    })
}

/// Away from EC2, asking the metadata service takes long and then fails obscurely.
fn require_login() -> Result<()> {
    let asks_instance =
        variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("false"));
    if asks_instance || LOGINS.iter().any(|name| variable(name).is_some()) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Denied, "there is no login for S3").with_hint(
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for a profile, \
         `aws configure export-credentials --format env` prints them. \
         For an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false.",
    ))
}

fn invalid(name: &str, hint: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{name} is malformed")).with_hint(hint)
}
