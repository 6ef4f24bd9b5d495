//! An entry point for fuzzers.

use retake::{Location, Resource, ResourceType};
use retake_project::{agents::Event, config::Config};
use retake_sandbox_core::text;
use serde_json::json;

/// Takes the bytes for each thing that a user types, and panics at a wrong result.
pub fn typed(bytes: &[u8]) {
    assert!(!text::escape(bytes).contains(char::is_control));
    if let Err(error) = Config::parse(bytes) {
        assert!(error.to_string().contains("retake.toml") && !error.hint().is_empty());
    }
    assert!(Event::read(bytes).describe("/".as_ref()).chars().count() < 200);
    // Any text must come through the reader of events, after the same text in a field it skips.
    let name = format!("x{}", String::from_utf8_lossy(bytes).chars().take(100).collect::<String>());
    let event = json!({"skipped": [{&name: &name}, 1.5], "tool_name": name}).to_string();
    assert_eq!(Event::read(event.as_bytes()).metadata()["tool_name"], name);
    let address = Location::Address(String::from_utf8_lossy(bytes).into_owned());
    assert!(!Resource::new(ResourceType::Postgres, address).name.contains('/'));
}
