//! Finding out what a path or a piece of text names.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, Resource, ResourceType, Result, Url, text,
};
use retake_tree_store::{blocking, database, sys};

const SHORT_TYPES: [(&str, ResourceType); 3] = [
    ("container", ResourceType::ContainerInstance),
    ("volume", ResourceType::ContainerVolume),
    ("devcontainer", ResourceType::DevcontainerInstance),
];

/// The resource at `path`: a git checkout, a mount's root, a directory or a SQLite file.
pub async fn detect(path: impl AsRef<Path>) -> Result<Resource> {
    let path = path.as_ref().to_owned();
    blocking(move || detect_now(&path)).await
}

/// The resource that `spec` names, as on the command line: a path, a `postgres://` URL or
/// `TYPE:LOCATION`. Relative paths start at `directory`.
pub async fn parse_resource(
    spec: impl AsRef<OsStr>,
    directory: impl AsRef<Path>,
) -> Result<Resource> {
    let (spec, directory) = (spec.as_ref().to_owned(), directory.as_ref().to_owned());
    blocking(move || parse(&spec, &directory)).await
}

fn parse(spec: &OsStr, directory: &Path) -> Result<Resource> {
    let path = directory.join(spec);
    let bytes = spec.as_bytes();
    if bytes.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "a resource is an empty string")
            .with_hint("Write `.` for the current directory."));
    }
    let colon =
        bytes.iter().position(|byte| *byte == b':').filter(|at| !bytes[..*at].contains(&b'/'));
    let Some(colon) = colon.filter(|_| path.symlink_metadata().is_err()) else {
        return detect_now(&path);
    };
    let (prefix, rest) = (text::escape(&bytes[..colon]), OsStr::from_bytes(&bytes[colon + 1..]));
    if Url::is_postgres_scheme(&prefix) && rest.as_bytes().starts_with(b"//") {
        return typed(ResourceType::Postgres, spec, directory);
    }
    let short = SHORT_TYPES.into_iter().find(|(name, _)| prefix.eq_ignore_ascii_case(name));
    typed(
        short.map_or_else(|| prefix.parse(), |(_, resource_type)| Ok(resource_type))?,
        rest,
        directory,
    )
}

fn typed(resource_type: ResourceType, location: &OsStr, directory: &Path) -> Result<Resource> {
    if location.is_empty() {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("`{resource_type}:` lacks a location"),
        )
        .with_hint("Write TYPE:LOCATION, such as `fs-directory:./data`."));
    }
    if is_path(&resource_type) {
        return Ok(Resource::new(
            resource_type,
            Location::Path(resolve(&directory.join(location))?),
        ));
    }
    let mut address = location.to_string_lossy().into_owned();
    if resource_type == ResourceType::Postgres && !address.contains("://") {
        // It may hold a password, so it is not repeated.
        if address.contains(['=', '@', ':']) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a PostgreSQL resource is neither a URL nor a database's name",
            )
            .with_hint("Write it as postgres://USER@HOST:PORT/DATABASE."));
        }
        address = format!("postgres:///{}", Url::encode(&address));
    }
    Ok(Resource::new(resource_type, Location::Address(address)))
}

fn is_path(resource_type: &ResourceType) -> bool {
    resource_type.is_directory()
        || matches!(resource_type, ResourceType::Sqlite | ResourceType::DevcontainerInstance)
}

fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Error::new(ErrorKind::NotFound, format!("{} does not exist", text::path(path)))
                .with_path(path)
                .with_hint("A resource is a path, a postgres:// URL or TYPE:LOCATION; `retake strategies` lists the types.")
        }
        _ => Error::io("read", path, cause),
    })
}

fn detect_now(path: &Path) -> Result<Resource> {
    let path = resolve(path)?;
    for resource_type in [
        ResourceType::GitCheckout,
        ResourceType::FsMount,
        ResourceType::FsDirectory,
        ResourceType::Sqlite,
    ] {
        // SQLite takes any file of less than two bytes for an empty database.
        let is_doubtful = resource_type == ResourceType::Sqlite
            && path.metadata().is_ok_and(|found| found.len() < 2)
            && !["db", "sqlite", "sqlite3"]
                .iter()
                .any(|ending| path.extension() == Some(ending.as_ref()));
        if !is_doubtful && is_of_type(&path, &resource_type)? {
            return Ok(Resource::new(resource_type, Location::Path(path)));
        }
    }
    let message = format!("{} is neither a directory nor a SQLite database", text::path(&path));
    Err(Error::new(ErrorKind::InvalidInput, message)
        .with_path(path)
        .with_hint("Name the directory that holds it."))
}

fn is_of_type(path: &Path, resource_type: &ResourceType) -> Result<bool> {
    Ok(match resource_type {
        ResourceType::GitCheckout => path.join(".git").symlink_metadata().is_ok(),
        ResourceType::FsMount => {
            path.is_dir()
                && sys::stat(rustix::fs::CWD, path.as_os_str().as_bytes())
                    .context("read", path)?
                    .mount_root
        }
        ResourceType::Sqlite => path.is_file() && database::is_database(path)?,
        ResourceType::FsDirectory | ResourceType::DevcontainerInstance => path.is_dir(),
        _ => true,
    })
}

/// Resolves a resource's path, and checks that what is there is of its type.
pub(crate) fn verify(resource: &mut Resource) -> Result<()> {
    let Location::Path(path) = &mut resource.location else {
        let clean = Resource::new(resource.resource_type.clone(), resource.location.clone());
        (resource.location, resource.secret) =
            (clean.location, clean.secret.or(resource.secret.take()));
        return Ok(());
    };
    *path = resolve(path)?;
    if is_of_type(path, &resource.resource_type)? {
        return Ok(());
    }
    let message = match &resource.resource_type {
        ResourceType::Sqlite => format!("{} is not a SQLite database", text::path(&path)),
        other => format!("{} is not of type {other}", text::path(&path)),
    };
    Err(Error::new(ErrorKind::InvalidInput, message)
        .with_path(path.clone())
        .with_hint("Give the path alone, and its type is detected."))
}
