//! Leading a path that a command names to what the command itself finds there.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use retake_confine::Capture;
use retake_sandbox_core::{Error, Result, text};

use super::{
    gate::refusal,
    settings::{Settings, is_on_engine},
};

/// How many symlinks the kernel follows in one path.
const MOST_LINKS: usize = 40;

pub(super) struct Places<'a> {
    settings: &'a Settings,
    /// The inner ones first.
    places: Vec<Place<'a>>,
    /// Where the engine keeps the plan's original containers and volumes, if the plan has any.
    pub(super) engine_root: Option<PathBuf>,
}

/// A path at which commands find something else than the engine does.
#[derive(Clone, Copy)]
struct Place<'a> {
    original: &'a Path,
    own: &'a Path,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Directory,
    /// A database that keeps more files beside it.
    File,
    /// A directory that exists only among a command's mounts.
    Overlay,
    Socket,
}

/// What the engine is to mount for one path.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Led {
    pub(super) source: PathBuf,
    /// Each is a source, and the path below the mount at which it covers an original.
    pub(super) nested: Vec<(PathBuf, PathBuf)>,
    /// Whether it has anything of the plan's.
    pub(super) is_tied: bool,
    pub(super) has_socket: bool,
}

fn below(root: &Path, rest: &Path) -> PathBuf {
    root.iter().chain(rest).collect()
}

impl<'a> Places<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        let mut places = Vec::new();
        for record in
            settings.records.iter().filter(|it| !it.resource.is_outside() && !is_on_engine(it))
        {
            if let Some(original) = record.resource.location.as_path()
                && let Some(own) = record.location.as_path().filter(|own| *own != original)
            {
                let form = match record.resource.resource_type.is_directory() {
                    true if record.only_in_commands => Form::Overlay,
                    true => Form::Directory,
                    false => Form::File,
                };
                places.push(Place { original, own, form });
            }
        }
        // The sandbox of a resource may lie in its place in that of the directory around it.
        let all = places.clone();
        places.retain(|inner| {
            !all.iter().any(|outer| {
                let rest = inner.original.strip_prefix(outer.original).ok();
                outer.original != inner.original
                    && rest.is_some_and(|it| below(outer.own, it) == inner.own)
            })
        });
        for socket in &settings.sockets {
            let place = |original| Place { original, own: &socket.own, form: Form::Socket };
            places.extend(socket.real().map(place));
        }
        places.sort_by_key(|place| std::cmp::Reverse(place.original));
        Self { settings, places, engine_root: None }
    }

    /// The place that `path` is in, and the path as the engine has to name it.
    fn locate(&self, path: &Path) -> (Option<&Place<'a>>, PathBuf) {
        if let Some(place) = self.places.iter().find(|place| path.starts_with(place.own)) {
            return (Some(place), path.to_owned());
        }
        for place in &self.places {
            if let Ok(rest) = path.strip_prefix(place.original) {
                return (Some(place), below(place.own, rest));
            }
        }
        (None, path.to_owned())
    }

    /// `path` without symlinks, as a command sees them. It need not exist.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let mut resolved = PathBuf::from("/");
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut components = rest.components();
            let Some(first) = components.next() else { return Ok(resolved) };
            let mut after = components.as_path().to_owned();
            match first {
                Component::ParentDir => drop(resolved.pop()),
                Component::CurDir => {}
                other => resolved.push(other),
            }
            if let Ok(target) = fs::read_link(self.locate(&resolved).1) {
                links += 1;
                if links > MOST_LINKS {
                    let message = format!("the symlinks in {} go in a circle", text::path(path));
                    return Err(refusal(message, "Mount the path that they are meant to lead to."));
                }
                resolved.pop();
                after = target.join(after);
            }
            rest = after;
        }
    }

    /// What to mount in place of `asked`.
    pub(super) fn lead(&self, asked: &Path, is_writable: bool) -> Result<Led> {
        let path = self.resolve(asked)?;
        let (home, source) = self.locate(&path);
        let mut involved = Vec::from_iter(home);
        let mut nested = Vec::new();
        for place in &self.places {
            if let Some(rest) = place.original.strip_prefix(&path).ok().filter(|it| *it != "") {
                if place.form == Form::File {
                    return Err(self.refuse_directory_of(place));
                }
                nested.push((place.own.to_owned(), rest.to_owned()));
                involved.push(place);
            }
        }
        if let Some(place) = involved.iter().find(|place| place.form == Form::Overlay) {
            return Err(refusal(
                format!(
                    "the sandbox of {} is an overlay, which Docker cannot mount",
                    text::path(place.original)
                ),
                "Make the plan with another `--strategy`, such as `filesystem_copy`.",
            ));
        }
        if home.is_none() && is_writable {
            self.require_free_to_write(&path)?;
        }
        Ok(Led {
            source: if involved.is_empty() { asked.to_owned() } else { source },
            nested,
            is_tied: !involved.is_empty(),
            has_socket: involved.iter().any(|place| place.form == Form::Socket),
        })
    }

    fn refuse_directory_of(&self, database: &Place) -> Error {
        let directory = database.original.parent().unwrap_or(database.original);
        refusal(
            format!(
                "that mount holds the real {}, an original of plan {}",
                text::path(database.original),
                self.settings.plan
            ),
            format!(
                "Mount the file alone, or make the plan with {} too.",
                text::shell_word(directory)
            ),
        )
    }

    /// Fails if writing at `path`, which is in no sandbox, would change what the plan answers for.
    pub(super) fn require_free_to_write(&self, path: &Path) -> Result<()> {
        let Settings { plan, records, home, granted, .. } = self.settings;
        let shown = text::path(path);
        if self.engine_root.as_deref().is_some_and(|root| overlap(root, path)) {
            return Err(refusal(
                format!("{shown} holds the files of containers and volumes of plan {plan}"),
                "Mount it read-only, or mount a volume by its name.",
            ));
        }
        if let Some(record) = records.iter().find(|record| record.resource.is_outside())
            && !granted.iter().any(|granted| path.starts_with(granted))
            && !Capture::of(record, home)?.passes(path)?
        {
            return Err(refusal(
                format!(
                    "plan {plan} captures writes to {shown}, and Docker would write the real one"
                ),
                format!("Mount it read-only, or add `--allow-write {}`.", text::shell_word(path)),
            ));
        }
        Ok(())
    }

    /// The original that a mount of `source` reaches, which was not led anywhere.
    pub(super) fn original_behind(&self, source: &Path) -> Option<&'a Path> {
        let source = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        if self.places.iter().any(|place| source.starts_with(place.own)) {
            return None;
        }
        let mut originals = self.places.iter().filter(|place| place.form != Form::Socket);
        originals.find(|place| overlap(place.original, &source)).map(|place| place.original)
    }
}

fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}
