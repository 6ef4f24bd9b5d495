//! Reading one TOML file, with errors that give the line.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    path::PathBuf,
};

use retake::{Error, Result};
use retake_sandbox_core::{IoContext, text};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Config, ConfiguredResource, RETENTION_KEYS, parse_built_in};
use crate::failure::invalid;

const MAX_BYTES: u64 = 1 << 20;

/// One config file.
pub(super) struct Source {
    path: PathBuf,
    text: String,
}

type Item<'a> = Spanned<DeValue<'a>>;

impl Source {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = |file: File| file.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let opened = if path.is_file() {
            File::open(&path)
        } else {
            Err(io::Error::other("it is not a file"))
        };
        opened.and_then(read).context("read", &path)?;
        Self::decode(path, &bytes)
    }

    pub(super) fn decode(path: PathBuf, bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(invalid(
                format!("{} is larger than 1 MiB", text::path(&path)),
                "Check that it is the right file.",
            ));
        }
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
                .ok()
        };
        let decoded = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
        };
        let text = decoded.ok_or_else(|| {
            invalid(format!("{} is not UTF-8 text", text::path(&path)), "Save it as UTF-8.")
        })?;
        Ok(Self { path, text: text.replace("\r\n", "\n") })
    }

    fn place(&self, span: Range<usize>) -> String {
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}, line {line}", text::path(&self.path))
    }

    pub(super) fn merge_into(&self, config: &mut Config, tables: &[&str]) -> Result<()> {
        let document = DeTable::parse(&self.text).map_err(|error| {
            invalid(
                error.message(),
                "Mend the TOML there. Text goes in straight quotes: strategy = \"snapshot\".",
            )
            .with_context(self.place(error.span().unwrap_or_default()))
        })?;
        let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
        for (key, item) in self.entries(&document, "", tables)? {
            if key == "sandbox" {
                self.merge_sandbox(config, item)?;
                continue;
            }
            if key == "retention" {
                self.merge_retention(config, item)?;
                continue;
            }
            let items = item
                .get_ref()
                .as_array()
                .ok_or_else(|| self.wrong_type(item, key, "written as [[resource]]"))?;
            config.resources =
                items.iter().map(|item| self.resource(item)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn merge_sandbox(&self, config: &mut Config, table: &Item) -> Result<()> {
        for (key, item) in
            self.entries(table, "sandbox", &["strategy", "exclude", "include", "derived", "watch"])?
        {
            match key {
                "exclude" => config.rules.exclude = self.list(item, key)?,
                "include" => config.rules.include = self.list(item, key)?,
                "derived" => config.rules.derived = self.list(item, key)?,
                _ => self.at(item, config.set_word(key, self.string(item, key)?))?,
            }
        }
        Ok(())
    }

    fn merge_retention(&self, config: &mut Config, table: &Item) -> Result<()> {
        for (key, item) in self.entries(table, "retention", &RETENTION_KEYS)? {
            let value = match item.get_ref() {
                DeValue::String(text) => text.as_ref(),
                DeValue::Integer(_) | DeValue::Float(_) => &self.text[item.span()],
                _ => return Err(self.wrong_type(item, key, "a number")),
            };
            self.at(item, config.set_retention(key, value))?;
        }
        Ok(())
    }

    fn resource(&self, table: &Item) -> Result<ConfiguredResource> {
        let mut resource =
            ConfiguredResource { origin: self.place(table.span()), ..Default::default() };
        let mut prefix = String::new();
        for (key, item) in
            self.entries(table, "resource", &["location", "type", "name", "strategy", "env"])?
        {
            match key {
                "location" => resource.spec = self.string(item, key)?.to_owned(),
                "type" => {
                    prefix = format!(
                        "{}:",
                        self.at(
                            item,
                            parse_built_in::<retake::ResourceType>(self.string(item, key)?)
                        )?
                    )
                }
                "name" => resource.name = Some(self.string(item, key)?.to_owned()),
                "strategy" => {
                    resource.strategy =
                        Some(self.at(item, parse_built_in(self.string(item, key)?))?)
                }
                _ => resource.env = self.list(item, key)?,
            }
        }
        if resource.spec.is_empty() {
            return self.at(
                table,
                Err(invalid(
                    "this resource has no `location`",
                    "Add one, such as location = \".\".",
                )),
            );
        }
        resource.spec.insert_str(0, &prefix);
        Ok(resource)
    }

    /// The entries of the table called `name`, whose keys must be among `valid`.
    fn entries<'a>(
        &self,
        table: &'a Item<'a>,
        name: &str,
        valid: &[&str],
    ) -> Result<Vec<(&'a str, &'a Item<'a>)>> {
        let entries =
            table.get_ref().as_table().ok_or_else(|| self.wrong_type(table, name, "a table"))?;
        let check = |(key, item): (&'a Spanned<std::borrow::Cow<str>>, _)| {
            let word: &str = key.get_ref();
            if valid.contains(&word) {
                return Ok((word, item));
            }
            let full = if name.is_empty() { word.to_owned() } else { format!("{name}.{word}") };
            Err(invalid(format!("unknown key `{full}`"), text::choices(word, valid))
                .with_context(self.place(key.span())))
        };
        entries.iter().map(check).collect()
    }

    fn string<'a>(&self, item: &'a Item, key: &str) -> Result<&'a str> {
        item.get_ref().as_str().ok_or_else(|| self.wrong_type(item, key, "text in quotes"))
    }

    /// A list of strings. A single string counts as a list of one.
    fn list(&self, item: &Item, key: &str) -> Result<Vec<String>> {
        let items = item.get_ref().as_array().map_or(std::slice::from_ref(item), |items| items);
        let string = |item: &Item| item.get_ref().as_str().map(str::to_owned);
        items
            .iter()
            .map(|item| {
                string(item).ok_or_else(|| self.wrong_type(item, key, "a list of texts in quotes"))
            })
            .collect()
    }

    fn wrong_type(&self, item: &Item, key: &str, expected: &str) -> Error {
        invalid(
            format!("`{key}` has the wrong type: {}", item.get_ref().type_str()),
            format!("It must be {expected}."),
        )
        .with_context(self.place(item.span()))
    }

    fn at<T>(&self, item: &Item, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.with_context(self.place(item.span())))
    }
}
