//! The networks of a plan's clones.
//!
//! For each network of an original, the plan has one of its own, on which each clone has all of its
//! original's names. A clone also joins the real network if that has containers which are not in the
//! plan. It has no name there, and the names of the plan's originals do not resolve there.

use retake_sandbox_core::{Result, text};
use serde_json::{Value, json};

use super::spec::Endpoint;
use crate::{
    context::{ContainerContext, plan_network},
    engine::{
        container::{Container, DEFAULT_BRIDGE, listed_name},
        json::{items, string},
    },
    labels,
    state::description::Description,
};

/// A link to this name, which nothing has, takes its alias off a network.
const NOWHERE: &str = "retake-nowhere.invalid";
/// How many containers a sentence names.
const NAMED: usize = 5;

#[derive(Default)]
pub(super) struct CloneNetworks {
    pub(super) endpoints: Vec<Endpoint>,
    /// Lines for `/etc/hosts`, as `NAME:ADDRESS`.
    pub(super) hosts: Vec<String>,
    /// The containers outside the plan that the clone reaches.
    pub(super) outsiders: Vec<String>,
}

impl CloneNetworks {
    /// A line on what is not covered, if anything.
    pub(super) fn describe_outsiders(&self) -> Option<String> {
        let mut names: Vec<String> = self.outsiders.iter().map(text::escape).collect();
        names.sort();
        names.dedup();
        if names.len() > NAMED {
            let more = names.drain(NAMED..).count();
            names.push(format!("{more} more"));
        }
        let (noun, verb) = match names.len() {
            0 => return None,
            1 => ("container", "is not in the plan and stays"),
            _ => ("containers", "are not in the plan and stay"),
        };
        Some(format!(
            "the real {noun} {}, which {verb} reachable from the sandbox",
            names.join(", ")
        ))
    }
}

impl ContainerContext<'_> {
    /// The networks for a clone of `original`. This makes those that the plan lacks.
    pub(super) fn clone_networks(
        &self,
        original: &Container,
        description: &Description,
    ) -> Result<CloneNetworks> {
        let mut networks = CloneNetworks::default();
        for (name, found) in original.networks() {
            if matches!(name.as_str(), "none" | "host") {
                continue;
            }
            let own = plan_network(self.record, &name);
            let described = description.networks.get(&name).unwrap_or(&Value::Null);
            let labels = labels::of_clone(&self.record.plan_id, &name, &described["Labels"]);
            let settings = json!({"Labels": labels, "Internal": described["Internal"] == true});
            self.ensure_network(&own, settings)?;

            let mut links = items(&found["Links"]).to_vec();
            let mut aliases = original.aliases(&found);
            aliases.push(original.name.clone().into());
            let real = if name == DEFAULT_BRIDGE {
                self.follow_legacy_links(original, &mut links, &mut networks)?
            } else {
                self.join_for_outsiders(original, &name, &links, &mut networks)?
            };
            let settings = json!({"Aliases": aliases, "Links": links});
            networks.endpoints.push(Endpoint { network: own, settings });
            networks.endpoints.extend(real.map(|settings| Endpoint { network: name, settings }));
        }
        Ok(networks)
    }

    /// Whether a container in the engine's list is an original of the plan.
    fn is_in_plan(&self, name: &str, project: &Value) -> bool {
        name == self.setup.original
            || self.record.on_same_engine.iter().any(|data| match data.get("project") {
                Some(own) => own == project,
                None => data["original"] == name,
            })
    }

    /// The settings for the real `network`, if it has containers that are not in the plan.
    fn join_for_outsiders(
        &self,
        original: &Container,
        network: &str,
        links: &[Value],
        networks: &mut CloneNetworks,
    ) -> Result<Option<Value>> {
        let mut members = Vec::new();
        let mut outsiders = Vec::new();
        for listed in self.engine.containers("network", &[network])? {
            let name = listed_name(&listed);
            if self.is_in_plan(name, &listed["Labels"][labels::PROJECT]) {
                members.extend(Container::find(&self.engine, string(&listed["Id"]))?);
            } else if listed["Labels"][labels::PLAN].is_null() {
                outsiders.push(name.to_owned());
            }
        }
        if outsiders.is_empty() {
            return Ok(None);
        }
        networks.outsiders.extend(outsiders);
        let mut hidden = Vec::new();
        for member in members.iter().chain([original]) {
            let aliases = member.aliases(&member.details["NetworkSettings"]["Networks"][network]);
            hidden.extend(aliases.iter().map(|alias| string(alias).to_owned()));
            hidden.extend([member.name.clone(), format!("{:.12}", member.id)]);
            hidden.push(string(&member.details["Config"]["Hostname"]).to_owned());
        }
        let mut kept = Vec::new();
        for link in links.iter().map(string) {
            let (target, alias) = link.split_once(':').unwrap_or((link, link));
            if hidden.iter().any(|name| name == target) {
                hidden.push(alias.to_owned());
            } else {
                kept.push(link.to_owned());
            }
        }
        hidden.retain(|name| !name.is_empty());
        hidden.sort();
        hidden.dedup();
        kept.extend(hidden.iter().map(|name| format!("{NOWHERE}:{name}")));
        Ok(Some(json!({"Links": kept})))
    }

    /// Adds the links of `--link` that lead to originals of the plan to `links`. If there are
    /// others, it returns the settings for the real bridge.
    fn follow_legacy_links(
        &self,
        original: &Container,
        links: &mut Vec<Value>,
        networks: &mut CloneNetworks,
    ) -> Result<Option<Value>> {
        let mut settings = None;
        // Each is `/TARGET:/CONTAINER/ALIAS`.
        for (target, alias) in
            items(original.setting("Links")).iter().filter_map(|it| string(it).split_once(':'))
        {
            let target = target.trim_start_matches('/');
            let alias = alias.rsplit('/').next().unwrap_or(alias);
            let Some(found) = Container::find_named(&self.engine, target)? else { continue };
            if self.is_in_plan(target, &found.label(labels::PROJECT).into()) {
                links.push(format!("{target}:{alias}").into());
                continue;
            }
            let address =
                string(&found.details["NetworkSettings"]["Networks"][DEFAULT_BRIDGE]["IPAddress"]);
            if !address.is_empty() {
                networks.hosts.extend([alias, target].map(|name| format!("{name}:{address}")));
                networks.outsiders.push(target.to_owned());
                settings = Some(json!({}));
            }
        }
        Ok(settings)
    }
}
