//! The little that `init` needs of a compose file: which addresses lead to its services.

use std::path::Path;

use serde_norway::Value;

use crate::config::read_text;

const NAMES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

#[derive(Default)]
pub(super) struct ComposeFile {
    pub(super) name: &'static str,
    pub(super) services: Vec<String>,
    /// The ports that they publish on this machine.
    pub(super) ports: Vec<String>,
}

impl ComposeFile {
    /// A file that cannot be read has no services. Whether its stack runs is for the engine to say.
    pub(super) fn find(project: &Path) -> Option<Self> {
        let name = NAMES.into_iter().find(|name| project.join(name).is_file())?;
        let text = read_text(&project.join(name)).unwrap_or_default();
        let document: Value = serde_norway::from_str(&text).unwrap_or_default();
        let mut file = Self { name, ..Self::default() };
        for (service, settings) in document["services"].as_mapping().into_iter().flatten() {
            file.services.extend(service.as_str().map(str::to_owned));
            file.ports.extend(
                settings["ports"].as_sequence().into_iter().flatten().filter_map(published),
            );
        }
        Some(file)
    }
}

/// The machine's port in `[ADDRESS:]HOST:CONTAINER`, where HOST may be `${NAME:-DEFAULT}`, or in the
/// long form.
fn published(port: &Value) -> Option<String> {
    if let Some(number) = port["published"].as_u64() {
        return Some(number.to_string());
    }
    let host = match port.as_str() {
        Some(short) => short.rsplit_once(':')?.0,
        None => port["published"].as_str()?,
    };
    Some(host.trim_end_matches('}').rsplit(|c: char| !c.is_ascii_digit()).next()?.to_owned())
}
