//! Reading one TOML file, with errors that give the line.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use retake::{Error, ResourceType, Result, Secret};
use retake_sandbox_core::{IoContext, text};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    settings::{Config, ConfiguredResource, Login, RetentionValues},
    values::{
        RETENTION_KEYS, parse_built_in, parse_hidden, parse_network, parse_outside, parse_port,
        parse_variable_name, parse_watch, set_retention,
    },
};
use crate::{error::invalid_input, root::PROJECT_FILE, surroundings::locate};

const MAX_BYTES: u64 = 1 << 20;
const SANDBOX_KEYS: [&str; 9] =
    ["strategy", "exclude", "include", "derived", "watch", "outside", "network", "publish", "hide"];
const REMOTE_KEYS: [&str; 4] = ["url", "auto_push", "key_file", "encrypt"];
const RESOURCE_KEYS: [&str; 7] =
    ["location", "type", "name", "strategy", "env", "password_env", "logins"];

pub(super) struct ConfigFile {
    path: PathBuf,
    text: String,
}

/// A TOML value, with its position in the file.
type Item<'a> = Spanned<DeValue<'a>>;

impl ConfigFile {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let bytes = read_start(&path).context("read", &path)?;
        Self::decode(path, &bytes)
    }

    pub(super) fn decode(path: PathBuf, bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(invalid_input(
                format!("{} is larger than 1 MiB", text::path(&path)),
                "Check that it is the right file.",
            ));
        }
        let Some(text) = decode_text(bytes) else {
            let message = format!("{} is not UTF-8 text", text::path(&path));
            return Err(invalid_input(message, "Save it as UTF-8."));
        };
        Ok(Self { path, text: text.replace("\r\n", "\n") })
    }

    /// Lets this file, which may have only `tables`, replace settings in `config`. Returns the
    /// retention keys that it sets.
    pub(super) fn merge_into(
        &self,
        config: &mut Config,
        tables: &[&str],
    ) -> Result<RetentionValues> {
        let document = DeTable::parse(&self.text).map_err(|error| {
            invalid_input(
                error.message(),
                "Mend the TOML there. Text goes in straight quotes: strategy = \"snapshot\".",
            )
            .with_context(self.position(error.span().unwrap_or_default()))
        })?;
        let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
        let mut retention = RetentionValues::new();
        for (key, item) in self.entries(&document, "", tables)? {
            match key {
                "sandbox" => self.merge_sandbox(config, item)?,
                "hooks" => self.merge_hooks(config, item)?,
                "remote" => self.merge_remote(config, item)?,
                "retention" => retention = self.merge_retention(config, item)?,
                _ => config.resources = self.resources(item)?,
            }
        }
        Ok(retention)
    }

    fn merge_sandbox(&self, config: &mut Config, table: &Item) -> Result<()> {
        for (key, item) in self.entries(table, "sandbox", &SANDBOX_KEYS)? {
            match key {
                "strategy" => config.strategy = Some(self.parsed(item, key, parse_built_in)?),
                "exclude" => config.rules.exclude = self.list(item, key)?,
                "include" => config.rules.include = self.list(item, key)?,
                "derived" => config.rules.derived = self.list(item, key)?,
                "outside" => {
                    config.surroundings.outside = Some(self.parsed(item, key, parse_outside)?)
                }
                "network" => {
                    config.surroundings.network = Some(self.parsed(item, key, parse_network)?)
                }
                "publish" => config.surroundings.publish = self.ports(item, key)?,
                // A project cannot take back what the user hides.
                "hide" => {
                    for item in one_or_many(item) {
                        config.surroundings.hide.push(self.parsed(item, key, parse_hidden)?);
                    }
                }
                _ => config.policy.watch = self.parsed(item, key, parse_watch)?,
            }
        }
        Ok(())
    }

    fn merge_hooks(&self, config: &mut Config, table: &Item) -> Result<()> {
        for (key, item) in self.entries(table, "hooks", &["prompts"])? {
            // A project cannot have prompts kept that the user leaves out.
            config.omits_prompts |= !self.boolean(item, key)?;
        }
        Ok(())
    }

    fn merge_remote(&self, config: &mut Config, table: &Item) -> Result<()> {
        let remote = &mut config.remote;
        let directory = self.path.parent().unwrap_or(&self.path);
        for (key, item) in self.entries(table, "remote", &REMOTE_KEYS)? {
            match key {
                "url" => {
                    remote.url = Some(self.string(item, key)?.to_owned());
                    remote.url_directory = Some(directory.to_owned());
                    remote.is_url_of_project = self.path.ends_with(PROJECT_FILE);
                }
                "auto_push" => remote.pushes_turns = self.boolean(item, key)?,
                // Whoever wrote the project could otherwise have your files sent to them, readable.
                _ if self.path.ends_with(PROJECT_FILE) => {
                    let error = invalid_input(
                        format!("a project cannot set `remote.{key}`"),
                        "Put it in your own config file, ~/.config/retake/config.toml.",
                    );
                    return Err(self.with_position(error, item));
                }
                "key_file" => {
                    remote.key_file = Some(locate(directory, self.string(item, key)?.as_ref()))
                }
                _ => remote.is_unencrypted = !self.boolean(item, key)?,
            }
        }
        Ok(())
    }

    fn merge_retention(&self, config: &mut Config, table: &Item) -> Result<RetentionValues> {
        let mut retention = RetentionValues::new();
        for (key, item) in self.entries(table, "retention", &RETENTION_KEYS)? {
            let value = match item.get_ref() {
                DeValue::String(text) => text.as_ref(),
                DeValue::Integer(_) | DeValue::Float(_) => &self.text[item.span()],
                _ => return Err(self.wrong_type(item, key, "a number")),
            };
            let plain = set_retention(&mut config.policy, key, value)
                .map_err(|error| self.with_position(error, item))?;
            retention.insert(key.to_owned(), plain);
        }
        Ok(retention)
    }

    fn resources(&self, item: &Item) -> Result<Vec<ConfiguredResource>> {
        let Some(tables) = item.get_ref().as_array() else {
            return Err(self.wrong_type(item, "resource", "written as [[resource]]"));
        };
        tables.iter().map(|table| self.resource(table)).collect()
    }

    fn resource(&self, table: &Item) -> Result<ConfiguredResource> {
        let mut resource =
            ConfiguredResource { origin: self.position(table.span()), ..Default::default() };
        let mut location = "";
        let mut resource_type: Option<ResourceType> = None;
        for (key, item) in self.entries(table, "resource", &RESOURCE_KEYS)? {
            match key {
                "location" => location = self.string(item, key)?,
                "type" => resource_type = Some(self.parsed(item, key, parse_built_in)?),
                "name" => resource.name = Some(self.string(item, key)?.to_owned()),
                "strategy" => resource.strategy = Some(self.parsed(item, key, parse_built_in)?),
                "password_env" => {
                    resource.password_env = Some(self.parsed(item, key, parse_variable_name)?)
                }
                "logins" => resource.logins = self.logins(item, key)?,
                _ => resource.env = self.list(item, key)?,
            }
        }
        if location.is_empty() {
            let error = invalid_input(
                "this resource has no `location`",
                "Add one, such as location = \".\".",
            );
            return Err(self.with_position(error, table));
        }
        resource.spec = match resource_type {
            Some(resource_type) => format!("{resource_type}:{location}"),
            None => location.to_owned(),
        };
        Ok(resource)
    }

    fn logins(&self, item: &Item, key: &str) -> Result<BTreeMap<String, Login>> {
        let Some(table) = item.get_ref().as_table() else {
            return Err(self.wrong_type(
                item,
                key,
                "written as logins.SERVICE = \"USER:PASSWORD\"",
            ));
        };
        let mut logins = BTreeMap::new();
        for (service, login) in table.iter() {
            let service: &str = service.get_ref();
            logins.insert(
                service.to_owned(),
                self.login(login, &format!("{key}.{}", text::escape(service)))?,
            );
        }
        Ok(logins)
    }

    fn login(&self, item: &Item, key: &str) -> Result<Login> {
        if item.get_ref().as_table().is_none() {
            return Ok(Login::Given(Secret::new(self.string(item, key)?)));
        }
        let entries = BTreeMap::from_iter(self.entries(item, key, &["user", "password_env"])?);
        let (Some(user), Some(variable)) = (entries.get("user"), entries.get("password_env"))
        else {
            let error = invalid_input(
                format!("`{key}` is incomplete"),
                "Give it `user` and `password_env`.",
            );
            return Err(self.with_position(error, item));
        };
        Ok(Login::FromVariable {
            user: self.string(user, "user")?.to_owned(),
            password_env: self.parsed(variable, "password_env", parse_variable_name)?,
        })
    }

    /// The keys and values of the table called `name`, whose keys must be among `valid`.
    fn entries<'a>(
        &self,
        table: &'a Item<'a>,
        name: &str,
        valid: &[&str],
    ) -> Result<Vec<(&'a str, &'a Item<'a>)>> {
        let Some(table) = table.get_ref().as_table() else {
            return Err(self.wrong_type(table, name, "a table"));
        };
        let mut entries = Vec::new();
        for (spanned_key, item) in table.iter() {
            let key: &str = spanned_key.get_ref();
            if !valid.contains(&key) {
                let full = if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
                let error =
                    invalid_input(format!("unknown key `{full}`"), text::choices(key, valid));
                return Err(error.with_context(self.position(spanned_key.span())));
            }
            entries.push((key, item));
        }
        Ok(entries)
    }

    fn string<'a>(&self, item: &'a Item, key: &str) -> Result<&'a str> {
        item.get_ref().as_str().ok_or_else(|| self.wrong_type(item, key, "text in quotes"))
    }

    fn boolean(&self, item: &Item, key: &str) -> Result<bool> {
        item.get_ref().as_bool().ok_or_else(|| self.wrong_type(item, key, "true or false"))
    }

    /// What `parse` makes of a string.
    fn parsed<T>(&self, item: &Item, key: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
        parse(self.string(item, key)?).map_err(|error| self.with_position(error, item))
    }

    /// A list of strings. A single string counts as a list of one.
    fn list(&self, item: &Item, key: &str) -> Result<Vec<String>> {
        let string = |item: &Item| match item.get_ref().as_str() {
            Some(text) => Ok(text.to_owned()),
            None => Err(self.wrong_type(item, key, "a list of texts in quotes")),
        };
        one_or_many(item).iter().map(string).collect()
    }

    fn ports(&self, item: &Item, key: &str) -> Result<Vec<u16>> {
        let port = |item: &Item| match item.get_ref() {
            DeValue::Integer(number) => {
                parse_port(number.as_str()).map_err(|error| self.with_position(error, item))
            }
            DeValue::String(_) => self.parsed(item, key, parse_port),
            _ => Err(self.wrong_type(item, key, "a list of numbers")),
        };
        one_or_many(item).iter().map(port).collect()
    }

    fn wrong_type(&self, item: &Item, key: &str, expected: &str) -> Error {
        let error = invalid_input(
            format!("`{key}` has the wrong type: {}", item.get_ref().type_str()),
            format!("It must be {expected}."),
        );
        self.with_position(error, item)
    }

    fn with_position(&self, error: Error, item: &Item) -> Error {
        error.with_context(self.position(item.span()))
    }

    /// The file, and the line on which `span` starts.
    fn position(&self, span: Range<usize>) -> String {
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}, line {line}", text::path(&self.path))
    }
}

fn one_or_many<'a, 'b>(item: &'a Item<'b>) -> &'a [Item<'b>] {
    match item.get_ref().as_array() {
        Some(items) => items,
        None => std::slice::from_ref(item),
    }
}

/// The text of a small file that people write, such as `.env`.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    Ok(ConfigFile::read(path.to_owned())?.text)
}

/// Reads a regular file, up to one byte more than a config file may have.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    if !path.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding that a byte order mark names.
pub(crate) fn decode_text(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], to_unit: fn([u8; 2]) -> u16| {
        let (pairs, _odd_byte) = rest.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(to_unit).collect();
        String::from_utf16(&units).ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    }
}
