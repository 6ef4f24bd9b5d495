//! Which services a service depends on. Compose 2 and later say that in a label. For compose 1 it is
//! only in the compose files.

use std::{collections::BTreeMap, fs, path::Path};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde_norway::Value as Yaml;

use super::{layout::Need, project::config_files};
use crate::{engine::container::Container, labels};

const DEPENDS_ON: &str = "com.docker.compose.depends_on";
const VERSION: &str = "com.docker.compose.version";

fn need(condition: &str) -> Need {
    match condition {
        "service_healthy" => Need::Healthy,
        "service_completed_successfully" => Need::Completed,
        _ => Need::Started,
    }
}

/// The services that `container` starts after.
pub(super) fn needs_of(container: &Container) -> Result<BTreeMap<String, Need>> {
    let mut needs = BTreeMap::new();
    if container.label(VERSION).starts_with("1.") {
        for file in config_files(&container.details["Config"]["Labels"]) {
            let document = parse(&fs::read(&file).context("read", &file)?, &file)?;
            add_needs(&document["services"][container.label(labels::SERVICE)], &mut needs);
        }
    }
    // Each is `SERVICE:CONDITION:RESTART`.
    for entry in container.label(DEPENDS_ON).split(',').filter(|entry| !entry.is_empty()) {
        let mut fields = entry.split(':');
        needs.insert(
            fields.next().unwrap_or(entry).to_owned(),
            need(fields.next().unwrap_or_default()),
        );
    }
    Ok(needs)
}

fn parse(bytes: &[u8], file: &Path) -> Result<Yaml> {
    let text = String::from_utf8_lossy(bytes);
    let parsed = serde_norway::from_str(text.trim_start_matches('\u{feff}'));
    parsed.and_then(|mut document: Yaml| document.apply_merge().map(|()| document)).map_err(
        |cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("{} is not YAML in UTF-8", text::path(file)),
            )
            .with_source(cause)
        },
    )
}

fn add_needs(service: &Yaml, needs: &mut BTreeMap<String, Need>) {
    let listed = ["depends_on", "links", "volumes_from"]
        .into_iter()
        .filter_map(|key| service[key].as_sequence());
    // A link may have an alias after it, and `volumes_from` a mode.
    let mut names: Vec<&str> =
        listed.flatten().filter_map(|it| it.as_str()?.split(':').next()).collect();
    names.extend(service["network_mode"].as_str().and_then(|mode| mode.strip_prefix("service:")));
    for name in names {
        needs.entry(name.to_owned()).or_insert(Need::Started);
    }
    for (name, settings) in service["depends_on"].as_mapping().into_iter().flatten() {
        let condition = settings["condition"].as_str().unwrap_or_default();
        needs.extend(name.as_str().map(|name| (name.to_owned(), need(condition))));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_gives_each_service_with_its_condition() {
        let label = "db:service_healthy:false,init:service_completed_successfully:true,old";
        let container = Container::described_by(json!({"Config": {"Labels": {DEPENDS_ON: label}}}));
        let needs = needs_of(&container).unwrap();
        assert_eq!(
            Vec::from_iter(needs.into_values()),
            [Need::Healthy, Need::Completed, Need::Started]
        );
    }

    #[test]
    fn a_file_may_use_anchors_and_be_saved_on_windows() {
        let file = "x-app: &app\n  depends_on:\n    db: {condition: service_healthy}\n\
                    services:\n  web:\n    <<: *app\n    links: ['cache:redis', db]\n";
        for text in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
            let mut needs = BTreeMap::new();
            add_needs(
                &parse(text.as_bytes(), Path::new("f")).unwrap()["services"]["web"],
                &mut needs,
            );
            assert_eq!(
                needs,
                [("cache".into(), Need::Started), ("db".into(), Need::Healthy)].into()
            );
        }
    }
}
