//! How a remote is named and opened.

use std::{fmt, path::Path, sync::Arc};

use retake_remote::{Access, Address, Connection, Encryption};
use retake_sandbox_core::{IoContext, Result};
use retake_store::blocking;

use crate::context::Context;

/// A place on object storage, or a directory, that plans are pushed to. It is shown as its URL.
///
/// A push needs [`with_password`](Self::with_password) or [`unencrypted`](Self::unencrypted). The
/// server and the login for S3 come from the usual `AWS_` variables.
#[derive(Clone, Debug)]
pub struct Remote {
    pub(super) address: Address,
    encryption: Encryption,
}

impl Remote {
    /// The remote at `s3://BUCKET/PREFIX` or `file:///PATH`. Nothing is contacted yet.
    pub fn new(url: &str) -> Result<Self> {
        Self::seen_from(url, &std::env::current_dir().context("find", "the current directory")?)
    }

    /// [`Remote::new`], with relative paths starting at `directory`.
    #[doc(hidden)]
    pub fn seen_from(url: &str, directory: &Path) -> Result<Self> {
        Ok(Self { address: Address::parse(url, directory)?, encryption: Encryption::Unstated })
    }

    /// The same remote, encrypted with `password`.
    pub fn with_password(self, password: impl Into<Vec<u8>>) -> Self {
        Self { encryption: Encryption::Password(password.into()), ..self }
    }

    /// The same remote, with no encryption.
    pub fn unencrypted(self) -> Self {
        Self { encryption: Encryption::Off, ..self }
    }

    pub(super) async fn open(&self, context: &Context, access: Access) -> Result<OpenRemote> {
        let Self { address, encryption } = self.clone();
        let store = context.store.for_this_operation();
        let connection = blocking(move || Connection::open(store, &address, &encryption, access));
        Ok(OpenRemote(Arc::new(connection.await?)))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

pub(super) struct OpenRemote(Arc<Connection>);

impl OpenRemote {
    /// Runs `work`, which may block.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = Arc::clone(&self.0);
        blocking(move || work(&connection)).await
    }
}
