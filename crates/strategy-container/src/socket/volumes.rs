//! Requests that make or name a volume.

use std::path::Path;

use hyper::Method;
use retake_sandbox_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::{
    call::{Call, spell},
    gate::Answer,
    ledger::{Bond, Kind},
    present,
    view::{View, project_in},
};
use crate::engine::json::string;

/// The directory that a volume with these driver `options` is another name for.
pub(super) fn directory_behind(options: &Value) -> Option<&Path> {
    let is_bind = string(&options["o"]).split(',').any(|it| matches!(it, "bind" | "rbind"));
    options["device"].as_str().map(Path::new).filter(|device| is_bind && device.is_absolute())
}

pub(super) fn create(view: &View, call: &mut Call) -> Result<Answer> {
    let body = &mut call.body;
    spell(body, &["Name", "Labels"])?;
    let name = string(&body["Name"]).to_owned();
    // Asking for a volume that exists returns it.
    if let Some(stand_in) = view.stand_in(Kind::Volume, &name)? {
        body["Name"] = stand_in.name.clone().into();
        return Ok(present::one(Kind::Volume));
    }
    let mut bond = Bond::Free;
    if project_in(&body["Labels"]).is_some() && !name.is_empty() {
        body["Name"] = view.private_name(&name).into();
        body["Labels"] = view.private_labels(&body["Labels"]);
        bond = Bond::Tied;
    } else if view.is_original(Kind::Volume, &name, &Value::Null) {
        return Err(view.refuse_original(Kind::Volume, &name));
    } else if !name.is_empty() && view.engine.has_volume(&name)? {
        return Ok(Answer::Pass);
    }
    Ok(Answer::rewrite(move |view, made| {
        view.note(Kind::Volume, string(&made["Name"]), bond)?;
        present::present(view, Kind::Volume, made)
    }))
}

/// Makes an empty private volume in place of the `real` one of a compose project, and returns its name.
pub(super) fn make_private_like(view: &View, real: &Value) -> Result<String> {
    let name = view.private_name(string(&real["Name"]));
    let body = json!({
        "Name": name,
        "Driver": real["Driver"],
        "DriverOpts": real["Options"],
        "Labels": view.private_labels(&real["Labels"]),
    });
    view.note(Kind::Volume, &name, Bond::Tied)?;
    view.engine.call("create a volume", view.engine.post("/volumes/create", &body))?;
    Ok(name)
}

pub(super) fn act_on(view: &View, call: &mut Call) -> Result<Answer> {
    let name = call.path[1].clone();
    if let Some(stand_in) = view.stand_in(Kind::Volume, &name)? {
        if stand_in.is_clone && !call.only_reads() {
            return Err(view.refuse_clone(Kind::Volume, &stand_in.shown, "removed"));
        }
        call.path[1].clone_from(&stand_in.name);
    } else if !call.only_reads()
        && let Some(real) = view.engine.find_volume(&name)?
    {
        if view.is_original(Kind::Volume, &name, &real["Labels"]) {
            return Err(view.refuse_original(Kind::Volume, &name));
        }
        refuse_if_of_real_project(view, Kind::Volume, &real)?;
    }
    Ok(if call.method == Method::GET { present::one(Kind::Volume) } else { Answer::Pass })
}

/// `compose down` inside a plan must spare the real project, and goes on past what is not found.
pub(super) fn refuse_if_of_real_project(view: &View, kind: Kind, real: &Value) -> Result<()> {
    let Some(project) = project_in(&real["Labels"]) else { return Ok(()) };
    let message = format!(
        "no such {} in plan {}: {} is that of the real compose project {project}",
        kind.noun(),
        view.plan,
        string(&real["Name"])
    );
    Err(Error::new(ErrorKind::NotFound, message).with_hint("Remove it outside the plan."))
}
