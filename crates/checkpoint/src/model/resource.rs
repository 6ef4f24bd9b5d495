//! Finding out what a path or a piece of text names.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    Error, ErrorKind, Location, LocationForm, Resource, ResourceType, Result, text,
};
use retake_store::blocking;

use crate::kinds::{kind_of, kinds};

/// The resource at `path`: a git checkout, a mount's root, a directory or a SQLite file.
pub async fn detect(path: impl AsRef<Path>) -> Result<Resource> {
    let path = path.as_ref().to_owned();
    blocking(move || detect_blocking(&path)).await
}

/// The resource that `spec` names, as on the command line: a path, a `postgres://` URL or
/// `TYPE:LOCATION`. Relative paths start at `directory`.
pub async fn parse_resource(
    spec: impl AsRef<OsStr>,
    directory: impl AsRef<Path>,
) -> Result<Resource> {
    let spec = spec.as_ref().to_owned();
    let directory = directory.as_ref().to_owned();
    blocking(move || parse(&spec, &directory)).await
}

fn parse(spec: &OsStr, directory: &Path) -> Result<Resource> {
    let path = directory.join(spec);
    let bytes = spec.as_bytes();
    if bytes.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "a resource is an empty string")
            .with_hint("Write `.` for the current directory."));
    }
    // A colon after a slash is part of a path, and so is one in the name of something that exists.
    let colon = match bytes.iter().position(|byte| *byte == b':') {
        Some(at) if !bytes[..at].contains(&b'/') && path.symlink_metadata().is_err() => at,
        _ => return detect_blocking(&path),
    };
    let prefix = text::escape(&bytes[..colon]);
    let rest = OsStr::from_bytes(&bytes[colon + 1..]);
    if rest.as_bytes().starts_with(b"//")
        && let Some(kind) = kinds().find(|kind| kind.has_url_scheme(&prefix))
    {
        return typed(kind.resource_type(), spec, directory);
    }
    let by_short_name = kinds()
        .find(|kind| kind.short_name().is_some_and(|name| prefix.eq_ignore_ascii_case(name)));
    let resource_type = match by_short_name {
        Some(kind) => kind.resource_type(),
        None => prefix.parse()?,
    };
    typed(resource_type, rest, directory)
}

fn typed(resource_type: ResourceType, location: &OsStr, directory: &Path) -> Result<Resource> {
    if location.is_empty() {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("`{resource_type}:` lacks a location"),
        )
        .with_hint("Write TYPE:LOCATION, such as `fs-directory:./data`."));
    }
    let kind = kind_of(&resource_type);
    let is_address = match kind.location_form() {
        LocationForm::Address => true,
        LocationForm::NameOrPath => {
            !location.as_bytes().contains(&b'/') && !directory.join(location).exists()
        }
        _ => false,
    };
    if kind.location_form() == LocationForm::NameOrPath && !is_address {
        // The last part of the path is mostly the name of another resource: the directory itself.
        let resource =
            Resource::new(resource_type, Location::Path(resolve(&directory.join(location))?));
        return Ok(resource.named(kind.short_name().unwrap_or_default()));
    }
    let location = if is_address {
        Location::Address(kind.complete_address(location.to_string_lossy().into_owned())?)
    } else {
        Location::Path(resolve(&directory.join(location))?)
    };
    Ok(Resource::new(resource_type, location))
}

fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => does_not_exist(path),
        _ => Error::io("read", path, cause),
    })
}

fn does_not_exist(path: &Path) -> Error {
    let schemes = kinds().filter_map(|kind| kind.url_schemes().first());
    let urls: String = schemes.map(|scheme| format!(", a {scheme}:// URL")).collect();
    Error::new(ErrorKind::NotFound, format!("{} does not exist", text::path(path)))
        .with_path(path)
        .with_hint(format!(
            "A resource is a path{urls} or TYPE:LOCATION; `retake strategies` lists the types."
        ))
}

fn detect_blocking(path: &Path) -> Result<Resource> {
    let path = resolve(path)?;
    for kind in kinds() {
        if kind.detects_path(&path)? {
            return Ok(Resource::new(kind.resource_type(), Location::Path(path)));
        }
    }
    let files = kinds().filter(|kind| kind.location_form() == LocationForm::File);
    let others: String =
        files.filter_map(|kind| kind.noun()).map(|noun| format!(" nor {noun}")).collect();
    let message = format!("{} is neither a directory{others}", text::path(&path));
    Err(Error::new(ErrorKind::InvalidInput, message)
        .with_path(path)
        .with_hint("Name the directory that holds it."))
}

/// Resolves a resource's path, and checks that what is there is of its type.
pub(crate) fn verify_resource(resource: &mut Resource) -> Result<()> {
    let Location::Path(path) = &mut resource.location else {
        let clean = Resource::new(resource.resource_type.clone(), resource.location.clone());
        resource.location = clean.location;
        resource.secret = clean.secret.or(resource.secret.take());
        return Ok(());
    };
    *path = resolve(path)?;
    let kind = kind_of(&resource.resource_type);
    if kind.accepts_path(path)? {
        return Ok(());
    }
    let message = match kind.noun() {
        Some(noun) => format!("{} is not {noun}", text::path(&path)),
        None => format!("{} is not of type {}", text::path(&path), resource.resource_type),
    };
    Err(Error::new(ErrorKind::InvalidInput, message)
        .with_path(path.clone())
        .with_hint("Give the path alone, and its type is detected."))
}
