//! Leading the mounts of a new container to the plan's files and volumes.

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use retake_sandbox_core::{Error, ErrorKind, Result, text};
use serde_json::{Value, json};

use super::{
    call::{items_at, spell},
    gate::refusal,
    ledger::Kind,
    places::{Led, Places},
    view::{View, project_in},
    volumes,
};
use crate::engine::{container::relative, json::string};

/// The mounts of one request.
pub(super) struct Mounts<'a> {
    view: &'a View<'a>,
    places: Places<'a>,
    /// The compose project that the container is for.
    project: Option<&'a str>,
    /// The mounts that cover originals inside those that were asked for.
    nested: Vec<Nested>,
    targets: Vec<PathBuf>,
    /// Whether the container gets anything of the plan's.
    pub(super) is_tied: bool,
    /// The volumes that the engine will make for it.
    pub(super) new_volumes: Vec<String>,
}

struct Nested {
    mount: Value,
    /// The target of the mount that it lies in.
    within: PathBuf,
}

/// One mount, in either of the API's two forms.
struct Request<'a> {
    target: &'a str,
    is_writable: bool,
}

enum Source {
    Path(String),
    Volume(String),
}

impl<'a> Mounts<'a> {
    /// Rewrites the mounts in `host`, a `HostConfig`.
    pub(super) fn lead(view: &'a View, host: &mut Value, project: Option<&'a str>) -> Result<Self> {
        let mut mounts = Self {
            view,
            places: view.places()?,
            project,
            nested: Vec::new(),
            targets: Vec::new(),
            is_tied: false,
            new_volumes: Vec::new(),
        };
        for bind in items_at(host, "Binds") {
            *bind = mounts.lead_bind(string(bind))?.into();
        }
        for mount in items_at(host, "Mounts") {
            mounts.lead_mount(mount)?;
        }
        let mut all = items_at(host, "Mounts").to_vec();
        for Nested { mount, within } in &mounts.nested {
            // A mount that was asked for at that path, or above it, hides the original already.
            let target = relative(string(&mount["Target"]));
            let hides = |asked: &PathBuf| target.starts_with(asked) && !within.starts_with(asked);
            if !mounts.targets.iter().any(hides) {
                all.push(mount.clone());
            }
        }
        if !all.is_empty() {
            host["Mounts"] = all.into();
        }
        Ok(mounts)
    }

    /// One of `Binds`: `SOURCE:TARGET[:OPTIONS]`, or only the target of an anonymous volume.
    fn lead_bind(&mut self, bind: &str) -> Result<String> {
        let Some((source, rest)) = bind.split_once(':') else { return Ok(bind.to_owned()) };
        let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
        let request = Request { target, is_writable: !options.split(',').any(|it| it == "ro") };
        self.targets.push(relative(target));
        if source.starts_with('/') {
            if self.is_read_only_for_clones(source)? {
                return Ok(format!("{source}:{target}:ro"));
            }
            return Ok(format!("{}:{rest}", self.lead_path(source, &request)?));
        }
        Ok(match self.lead_volume(source, &Value::Null, &request)? {
            Source::Volume(name) => format!("{name}:{rest}"),
            Source::Path(path) => {
                format!("{path}:{target}:{}", if request.is_writable { "rw" } else { "ro" })
            }
        })
    }

    /// One of `Mounts`.
    fn lead_mount(&mut self, mount: &mut Value) -> Result<()> {
        spell(mount, &["Type", "Source", "Target", "ReadOnly", "VolumeOptions"])?;
        let asked = mount.clone();
        let (source, target) = (string(&asked["Source"]), string(&asked["Target"]));
        let request = Request { target, is_writable: asked["ReadOnly"] != true };
        self.targets.push(relative(target));
        match string(&asked["Type"]) {
            "bind" if self.is_read_only_for_clones(source)? => mount["ReadOnly"] = true.into(),
            "bind" if source.starts_with('/') => {
                mount["Source"] = self.lead_path(source, &request)?.into();
            }
            "volume" => match self.lead_volume(source, &asked["VolumeOptions"], &request)? {
                Source::Volume(name) => mount["Source"] = name.into(),
                Source::Path(path) => *mount = bind_mount(&path, &request),
            },
            _ => {}
        }
        Ok(())
    }

    /// Whether the container joins a stack of the plan, whose clones cannot write `source` either.
    fn is_read_only_for_clones(&self, source: &str) -> Result<bool> {
        let is_stack = |project| self.view.records.iter().any(|it| it.data["project"] == project);
        Ok(self.project.is_some_and(is_stack)
            && !self.places.lead(Path::new(source), false)?.is_tied)
    }

    /// Fails if the real project has the volume `name`, as it does one that it calls external.
    fn require_unshared(&self, name: &str, project: &str) -> Result<()> {
        let users = self.view.engine.containers("volume", &[name])?;
        if !users.iter().any(|user| project_in(&user["Labels"]) == Some(project)) {
            return Ok(());
        }
        Err(refusal(
            format!("the volume {name} is that of the real compose project {project}"),
            format!("Make the plan with `compose:{project}` or `volume:{name}` too."),
        ))
    }

    fn lead_path(&mut self, source: &str, request: &Request) -> Result<String> {
        let led = self.places.lead(Path::new(source), request.is_writable)?;
        self.take(&led, request)
    }

    /// Takes note of what comes with `led`, and returns its source.
    fn take(&mut self, led: &Led, request: &Request) -> Result<String> {
        self.is_tied |= led.is_tied;
        self.view.gate.is_mounted.fetch_or(led.has_socket, Ordering::Relaxed);
        for (source, inside) in &led.nested {
            let target = Path::new(request.target).join(inside);
            let inner = Request { target: as_text(&target)?, is_writable: request.is_writable };
            let mount = bind_mount(as_text(source)?, &inner);
            self.nested.push(Nested { mount, within: relative(request.target) });
        }
        Ok(as_text(&led.source)?.to_owned())
    }

    /// `name` is empty for an anonymous volume. `options` are those of `--mount`.
    fn lead_volume(&mut self, name: &str, options: &Value, request: &Request) -> Result<Source> {
        let view = self.view;
        let mut real_name = view.real_name(Kind::Volume, name)?;
        let found = if name.is_empty() { None } else { view.engine.find_volume(&real_name)? };
        let is_own = view.stand_in(Kind::Volume, name)?.is_some();
        let labels = found.as_ref().map_or(&Value::Null, |volume| &volume["Labels"]);
        if !is_own && view.is_original(Kind::Volume, name, labels) {
            if request.is_writable || found.is_none() {
                return Err(view.refuse_original(Kind::Volume, name));
            }
            return Ok(Source::Volume(real_name));
        }

        let driver_options =
            found.as_ref().map_or(&options["DriverConfig"]["Options"], |it| &it["Options"]);
        if let Some(directory) = volumes::directory_behind(driver_options) {
            let path = directory.join(relative(string(&options["Subpath"])));
            let led = self.places.lead(&path, request.is_writable)?;
            if led.is_tied {
                return self.take(&led, request).map(Source::Path);
            }
        }
        match &found {
            Some(real) if self.project.is_some() && self.project == project_in(labels) => {
                real_name = volumes::make_private_like(view, real)?;
            }
            Some(_) if !is_own && request.is_writable => {
                if let Some(project) = self.project {
                    self.require_unshared(name, project)?;
                }
            }
            None if !name.is_empty() => self.new_volumes.push(real_name.clone()),
            _ => {}
        }
        self.is_tied |= real_name != name || is_own;
        Ok(Source::Volume(real_name))
    }
}

fn bind_mount(source: &str, request: &Request) -> Value {
    json!({"Type": "bind", "Source": source, "Target": request.target, "ReadOnly": !request.is_writable})
}

fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("Docker cannot mount {}, which is not UTF-8", text::path(path));
        Error::new(ErrorKind::Unsupported, message).with_hint("Rename it, or mount another path.")
    })
}
