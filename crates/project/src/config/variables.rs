//! Reading the `RETAKE_SANDBOX_*`, `RETAKE_HOOKS_*`, `RETAKE_REMOTE_*` and `RETAKE_RETENTION_*` variables.

use std::env;

use retake::Result;

use super::{
    settings::{Config, RemoteSettings, RetentionValues},
    values::{
        RETENTION_KEYS, parse_boolean, parse_built_in, parse_hidden, parse_network, parse_outside,
        parse_port, parse_watch, set_retention,
    },
};

/// Gives the value of an environment variable.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Variables`] of this process.
pub(crate) fn process_variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Lets `variables` replace settings in `config`. An empty one counts as not set. Returns the
/// retention keys that they set.
pub(crate) fn merge_variables(
    config: &mut Config,
    variables: Variables,
) -> Result<RetentionValues> {
    let get = |name: &str| variables(name).filter(|value| !value.is_empty());

    let name = "RETAKE_SANDBOX_STRATEGY";
    if let Some(value) = get(name) {
        config.strategy = Some(parse_built_in(&value).map_err(|error| error.with_context(name))?);
    }
    if let Some(value) = get("RETAKE_SANDBOX_EXCLUDE") {
        config.rules.exclude = split_list(&value);
    }
    if let Some(value) = get("RETAKE_SANDBOX_INCLUDE") {
        config.rules.include = split_list(&value);
    }
    if let Some(value) = get("RETAKE_SANDBOX_DERIVED") {
        config.rules.derived = split_list(&value);
    }
    let name = "RETAKE_SANDBOX_WATCH";
    if let Some(value) = get(name) {
        config.policy.watch = parse_watch(&value).map_err(|error| error.with_context(name))?;
    }
    let name = "RETAKE_HOOKS_PROMPTS";
    if let Some(value) = get(name) {
        config.omits_prompts |=
            !parse_boolean("hooks.prompts", &value).map_err(|error| error.with_context(name))?;
    }
    let surroundings = &mut config.surroundings;
    let name = "RETAKE_SANDBOX_OUTSIDE";
    if let Some(value) = get(name) {
        surroundings.outside =
            Some(parse_outside(&value).map_err(|error| error.with_context(name))?);
    }
    let name = "RETAKE_SANDBOX_NETWORK";
    if let Some(value) = get(name) {
        surroundings.network =
            Some(parse_network(&value).map_err(|error| error.with_context(name))?);
    }
    let name = "RETAKE_SANDBOX_PUBLISH";
    if let Some(value) = get(name) {
        let ports = value.split(',').map(parse_port).collect::<Result<_>>();
        surroundings.publish = ports.map_err(|error| error.with_context(name))?;
    }
    let name = "RETAKE_SANDBOX_HIDE";
    for path in split_list(&get(name).unwrap_or_default()) {
        surroundings.hide.push(parse_hidden(&path).map_err(|error| error.with_context(name))?);
    }
    merge_remote(&mut config.remote, &get)?;

    let mut retention = RetentionValues::new();
    for key in RETENTION_KEYS {
        let name = format!("RETAKE_RETENTION_{}", key.to_uppercase());
        if let Some(value) = get(&name) {
            let plain = set_retention(&mut config.policy, key, &value)
                .map_err(|error| error.with_context(&name))?;
            retention.insert(key.to_owned(), plain);
        }
    }
    Ok(retention)
}

fn merge_remote(remote: &mut RemoteSettings, get: Variables) -> Result<()> {
    if let Some(url) = get("RETAKE_REMOTE_URL") {
        remote.url = Some(url);
        remote.url_directory = None;
        remote.is_url_of_project = false;
    }
    if let Some(path) = get("RETAKE_REMOTE_KEY_FILE") {
        remote.key_file = Some(path.trim_end_matches(['\r', '\n']).into());
    }
    let boolean = |name: &str, key| {
        get(name).map(|value| parse_boolean(key, &value).map_err(|error| error.with_context(name)))
    };
    if let Some(pushes) = boolean("RETAKE_REMOTE_AUTO_PUSH", "remote.auto_push") {
        remote.pushes_turns = pushes?;
    }
    if let Some(encrypts) = boolean("RETAKE_REMOTE_ENCRYPT", "remote.encrypt") {
        remote.is_unencrypted = !encrypts?;
    }
    Ok(())
}

fn split_list(value: &str) -> Vec<String> {
    value.split(',').map(|pattern| pattern.trim().to_owned()).collect()
}
