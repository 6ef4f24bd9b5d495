//! Where each resource of a pulled plan is on this machine.
//!
//! A location in a manifest is never written to on the manifest's word. It comes from the user, or
//! from a plan that this store has already.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, LocationForm, PlanId, Resource, Result, text,
};

use super::history::PushedResource;
use crate::kinds::kind_of;

/// All that says where resources go.
pub(super) struct Directions<'a> {
    /// Each is `LOCATION` or `RESOURCE_NAME=LOCATION`.
    pub(super) at: &'a [OsString],
    /// Where relative paths start. A directory that was at this very path stays there.
    pub(super) directory: &'a Path,
    /// The resources of this store's plans that the pulled one goes on from, the nearest first.
    pub(super) known: &'a [(PlanId, Resource)],
    /// Where the other directories and files go, each under its name.
    pub(super) below: Option<&'a Path>,
}

pub(super) struct Destination {
    pub(super) resource: Resource,
    /// The position of the directory that it has followed. It is made only if that one is.
    pub(super) follows: Option<usize>,
    /// The plans of this store that have it as their original.
    pub(super) known_to: Vec<PlanId>,
}

impl Destination {
    fn new(resource: Resource, follows: Option<usize>, directions: &Directions) -> Self {
        let same = directions.known.iter().filter(|(_, known)| known.location == resource.location);
        Self { known_to: same.map(|(plan, _)| plan.clone()).collect(), resource, follows }
    }
}

fn invalid(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_hint(hint)
}

/// One for each of `resources`. It may block.
pub(super) fn choose(
    resources: &[PushedResource],
    directions: &Directions,
) -> Result<Vec<Destination>> {
    let given = assign(resources, directions.at)?;
    let mut places: Vec<Option<Destination>> = Vec::new();
    for (pushed, given) in resources.iter().zip(given) {
        let resource = match given {
            Some(location) => Some(parse(pushed, location, directions.directory)?),
            None if enclosing(resources, pushed).is_some() => None,
            None => Some(usual_place(pushed, directions)?.ok_or_else(|| unplaced(pushed))?),
        };
        places.push(resource.map(|resource| Destination::new(resource, None, directions)));
    }
    for (index, pushed) in resources.iter().enumerate() {
        if let Some((outer, inside)) =
            enclosing(resources, pushed).filter(|_| places[index].is_none())
            && let Some(root) = places[outer].as_ref().and_then(|it| it.resource.location.as_path())
        {
            let resource = at_path(pushed, root.join(inside));
            places[index] = Some(Destination::new(resource, Some(outer), directions));
        }
    }
    places
        .into_iter()
        .zip(resources)
        .map(|(place, pushed)| place.ok_or_else(|| unplaced(pushed)))
        .collect()
}

/// The location in `at` for each resource.
fn assign<'a>(resources: &[PushedResource], at: &'a [OsString]) -> Result<Vec<Option<&'a OsStr>>> {
    let names: Vec<&str> = resources.iter().map(|resource| resource.name.as_str()).collect();
    let mut given = vec![None; resources.len()];
    let mut unnamed = Vec::new();
    for argument in at {
        let Some((name, location)) = split_name(argument, &names) else {
            unnamed.push(argument);
            continue;
        };
        let Some(index) = names.iter().position(|known| *known == name) else {
            let message = format!("the plan has no resource `{}`", text::escape(name));
            return Err(invalid(message, text::choices(name, &names)));
        };
        if given[index].replace(location).is_some() {
            return Err(invalid(format!("`{name}` is given two locations"), "Leave one out."));
        }
    }
    for location in unnamed {
        let is_open = |index: &usize| {
            given[*index].is_none() && enclosing(resources, &resources[*index]).is_none()
        };
        let open: Vec<usize> = (0..resources.len()).filter(is_open).collect();
        let mut fitting = open.clone();
        fitting.retain(|index| suits(&resources[*index], location));
        let candidates = if fitting.is_empty() { open } else { fitting };
        let [index] = candidates[..] else {
            // A URL may hold a password, so it is not repeated.
            return Err(invalid(
                "it is not clear which resource an `--at` is for".to_owned(),
                format!("Write `--at NAME=LOCATION`. The names are {}.", names.join(", ")),
            ));
        };
        given[index] = Some(location.as_os_str());
    }
    Ok(given)
}

/// A `=` after a slash or a colon is part of a location, unless a resource has such a name.
fn split_name<'a>(argument: &'a OsStr, names: &[&str]) -> Option<(&'a str, &'a OsStr)> {
    let bytes = argument.as_bytes();
    let is_named = |name: &&&str| bytes.starts_with(format!("{name}=").as_bytes());
    let end = match names.iter().find(is_named) {
        Some(name) => name.len(),
        None => {
            bytes.iter().position(|byte| b"=/:".contains(byte)).filter(|end| bytes[*end] == b'=')?
        }
    };
    Some((str::from_utf8(&bytes[..end]).ok()?, OsStr::from_bytes(&bytes[end + 1..])))
}

/// Whether `location` looks like one of this resource's type.
fn suits(pushed: &PushedResource, location: &OsStr) -> bool {
    let written = location.to_string_lossy();
    match written.split_once(':').filter(|(prefix, _)| !prefix.contains('/')) {
        Some((scheme, rest)) if rest.starts_with("//") => {
            kind_of(&pushed.resource_type).has_url_scheme(scheme)
        }
        Some(_) => without_type(pushed, location) != location,
        None => pushed.resource_type.is_directory(),
    }
}

/// `location` without a `TYPE:` at its start.
fn without_type<'a>(pushed: &PushedResource, location: &'a OsStr) -> &'a OsStr {
    let type_name = pushed.resource_type.to_string();
    let words = [Some(type_name.as_str()), kind_of(&pushed.resource_type).short_name()];
    let rest = |word: &str| location.as_bytes().strip_prefix(word.as_bytes())?.strip_prefix(b":");
    let rest = words.into_iter().flatten().find_map(rest).filter(|rest| !rest.starts_with(b"//"));
    rest.map_or(location, OsStr::from_bytes)
}

fn parse(pushed: &PushedResource, location: &OsStr, directory: &Path) -> Result<Resource> {
    let name = &pushed.name;
    let location = without_type(pushed, location);
    let kind = kind_of(&pushed.resource_type);
    let written = location.to_string_lossy();
    if location.is_empty() {
        return Err(invalid(format!("the location of `{name}` is empty"), example(pushed)));
    }
    let is_address = match kind.location_form() {
        LocationForm::Address => true,
        LocationForm::NameOrPath => !written.contains('/') && !directory.join(location).exists(),
        _ => false,
    };
    let scheme = written.split_once("://").map(|(scheme, _)| scheme);
    if scheme.is_some_and(|scheme| !kind.has_url_scheme(scheme)) {
        return Err(invalid(format!("that URL is no location for `{name}`"), example(pushed)));
    }
    if !is_address {
        // A shell does not expand it after `NAME=`.
        let path = match (Path::new(location).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => directory.join(location),
        };
        return Ok(at_path(pushed, resolve(&path)?));
    }
    let address = Location::Address(kind.complete_address(written.into_owned())?);
    Ok(Resource::new(pushed.resource_type.clone(), address).named(name))
}

/// Resolves the symlinks in as much of `path` as exists.
fn resolve(path: &Path) -> Result<PathBuf> {
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(path);
    let rest = path.strip_prefix(existing).unwrap_or(Path::new(""));
    if !is_plain(rest) {
        let message = format!("{} goes up from a directory that does not exist", text::path(path));
        return Err(invalid(message, "Write the path without `..`."));
    }
    Ok(existing.canonicalize().context("resolve", existing)?.iter().chain(rest).collect())
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

fn at_path(pushed: &PushedResource, path: PathBuf) -> Resource {
    Resource::new(pushed.resource_type.clone(), Location::Path(path)).named(&pushed.name)
}

/// For a file that lay in one of the plan's directories: that one's position, and its path there.
fn enclosing<'a>(
    resources: &[PushedResource],
    file: &'a PushedResource,
) -> Option<(usize, &'a Path)> {
    let is_file = kind_of(&file.resource_type).location_form() == LocationForm::File;
    let path = file.original.location.as_path().filter(|_| is_file)?;
    resources.iter().enumerate().find_map(|(index, outer)| {
        let root =
            outer.original.location.as_path().filter(|_| outer.resource_type.is_directory())?;
        let inside = path.strip_prefix(root).ok()?;
        (is_plain(inside) && inside != "").then_some((index, inside))
    })
}

/// Where a resource goes that the user has not placed.
fn usual_place(pushed: &PushedResource, directions: &Directions) -> Result<Option<Resource>> {
    let is_directory = pushed.resource_type.is_directory();
    let is_same = |known: &&Resource| {
        known.name == pushed.name
            && (known.resource_type == pushed.resource_type
                || (is_directory && known.resource_type.is_directory()))
    };
    if let Some(known) = directions.known.iter().map(|(_, known)| known).find(is_same) {
        return Ok(Some(known.clone()));
    }
    let form = kind_of(&pushed.resource_type).location_form();
    if let Some(below) = directions.below
        && matches!(form, LocationForm::Directory | LocationForm::File)
        && is_plain(Path::new(&pushed.name))
    {
        return Ok(Some(at_path(pushed, resolve(&below.join(&pushed.name))?)));
    }
    let was_here = pushed.originals().any(|it| it.location.as_path() == Some(directions.directory));
    let is_here = is_directory && was_here;
    Ok(is_here.then(|| at_path(pushed, directions.directory.to_owned())))
}

fn example(pushed: &PushedResource) -> String {
    let kind = kind_of(&pushed.resource_type);
    let form = match (kind.url_schemes().first(), kind.location_form()) {
        (Some(scheme), _) => format!("{scheme}://USER@HOST/NAME"),
        (None, LocationForm::Address) => "NAME".to_owned(),
        (None, _) => "PATH".to_owned(),
    };
    let name = text::shell_word(&pushed.name);
    format!("Pass `--at {name}={form}`, or leave it out with `--without {name}`.")
}

fn unplaced(pushed: &PushedResource) -> Error {
    let PushedResource { name, resource_type, original, .. } = pushed;
    let message = format!(
        "it is not known where `{name}` ({resource_type}) goes here: on {} it is {}",
        text::escape(&original.host),
        original.location
    );
    invalid(message, example(pushed)).with_resource(name)
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::ResourceType;

    use super::*;
    use crate::{
        fixtures::{known_original, state},
        kinds::kinds,
    };

    fn pushed(name: &str, resource_type: ResourceType, location: Location) -> PushedResource {
        let original = known_original(location, state(0));
        let (env, earlier_originals) = (Vec::new(), Vec::new());
        PushedResource { name: name.into(), resource_type, env, original, earlier_originals }
    }

    /// A directory, a file at `file`, and a database on a server.
    fn places(file: &str, at: &[&str]) -> Result<Vec<String>> {
        let of_file = kinds().find(|kind| kind.location_form() == LocationForm::File).unwrap();
        let of_server = kinds().find(|kind| kind.has_url_scheme("postgres")).unwrap();
        let resources = [
            pushed("app", ResourceType::FsDirectory, Location::Path("/app".into())),
            pushed("data", of_file.resource_type(), Location::Path(file.into())),
            pushed("db", of_server.resource_type(), Location::Address("postgres:///db".into())),
        ];
        let at: Vec<OsString> = at.iter().map(OsString::from).collect();
        let directions = Directions { at: &at, directory: Path::new("/"), known: &[], below: None };
        let chosen = choose(&resources, &directions)?;
        Ok(chosen.iter().map(|it| it.resource.location.to_string()).collect())
    }

    #[test]
    fn a_location_without_a_name_goes_to_the_resource_that_it_suits() {
        let found = places("/app/var/data", &["postgres://me:pw@here/new?a=b", "no-such/a=b"]);
        assert_eq!(
            found.unwrap(),
            ["/no-such/a=b", "/no-such/a=b/var/data", "postgres://me@here/new?a=b"]
        );
        let found = places("/data", &["db=new", "data=no-such/d", "fs-directory:no-such/app"]);
        assert_eq!(found.unwrap(), ["/no-such/app", "/no-such/d", "postgres:///new"]);
    }

    #[test]
    fn a_manifest_cannot_lead_a_file_out_of_its_directory() {
        let error = places("/app/../etc/data", &["db=new", "app=no-such"]).unwrap_err();
        assert!(error.to_string().starts_with("it is not known where `data`"), "{error}");
    }

    #[test]
    fn a_wrong_location_is_refused() {
        for (at, message) in [
            (&["ap=x"][..], "the plan has no resource `ap`"),
            (&["app=x", "app=y"], "`app` is given two locations"),
            (&["app=", "db=x"], "the location of `app` is empty"),
            (&["app=postgres://x/y", "db=x"], "that URL is no location for `app`"),
            (&["app=x", "db=x", "y"], "it is not clear which resource an `--at` is for"),
            (
                &["app=no-such/../x", "db=x"],
                "/no-such/../x goes up from a directory that does not exist",
            ),
        ] {
            assert_eq!(places("/app/data", at).unwrap_err().to_string(), message);
        }
    }
}
