//! What clients see of a database besides its content. Neither a clone nor a rename takes it along.

use postgres::{Client, error::SqlState};
use serde::{Deserialize, Serialize};

use super::server::{Attempt, alter, literal, select_json};
use crate::report::quote;

/// The settings whose values are lists of names. Only `FROM CURRENT` copies one exactly.
const LISTS: [&str; 4] =
    ["search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    owner: String,
    /// The options of CREATE DATABASE for its encoding and locale.
    locale: String,
    tablespace: Option<String>,
    connection_limit: i32,
    is_template: bool,
    comment: Option<String>,
    /// The role or `None` for PUBLIC, the privilege, and whether it may be handed on. Absent if
    /// they are the defaults.
    grants: Option<Vec<(Option<String>, String, bool)>>,
    /// The role if it is for one alone, and `name=value`.
    settings: Vec<(Option<String>, String)>,
}

impl Identity {
    pub(super) fn read(client: &mut Client, database: &str) -> Attempt<Option<Self>> {
        select_json(client, include_str!("queries/identity.sql"), &[&database])
    }

    /// Makes a database that nobody can connect to yet: a copy of `template`, or else empty.
    pub(super) fn create(
        &self,
        admin: &mut Client,
        name: &str,
        template: Option<&str>,
    ) -> Attempt<()> {
        let source = template.map_or_else(|| format!("template0 {}", self.locale), quote);
        let tablespace = self
            .tablespace
            .as_ref()
            .map(|name| format!("TABLESPACE {}", quote(name)))
            .unwrap_or_default();
        let may_give: bool = admin
            .query_one("SELECT pg_has_role($1::name, 'MEMBER')", &[&self.owner])?
            .try_get(0)?;
        let owner = if may_give { format!("OWNER {}", quote(&self.owner)) } else { String::new() };
        alter(
            admin,
            &format!(
                "CREATE DATABASE {} TEMPLATE {source} {owner} {tablespace} ALLOW_CONNECTIONS false",
                quote(name)
            ),
        )
    }

    /// Opens a clone to the roles that the original names. PUBLIC stays out, since pg_hba.conf may
    /// guard the original by its name. Returns the settings that this role may not copy.
    pub(super) fn open_clone(&self, admin: &mut Client, name: &str) -> Attempt<Vec<String>> {
        self.grant(admin, name, false)?;
        let mut refused = Vec::new();
        for setting in &self.settings {
            match alter(admin, &set(name, setting)) {
                Err(fault) if fault.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
                    refused.extend(setting.1.split('=').next().map(String::from))
                }
                done => done?,
            }
        }
        alter(admin, &format!("ALTER DATABASE {} ALLOW_CONNECTIONS true", quote(name)))?;
        Ok(refused)
    }

    /// Closes a clone, and gives it all of this identity.
    pub(super) fn bestow(&self, admin: &mut Client, name: &str) -> Attempt<()> {
        let database = quote(name);
        alter(
            admin,
            &format!(
                "ALTER DATABASE {database} ALLOW_CONNECTIONS false CONNECTION LIMIT {}; COMMENT ON DATABASE {database} IS {}",
                self.connection_limit,
                self.comment.as_deref().map_or("NULL".to_owned(), literal),
            ),
        )?;
        self.settings.iter().try_for_each(|setting| alter(admin, &set(name, setting)))?;
        self.grant(admin, name, true)
    }

    /// The encoding that its text is saved in. SQL_ASCII holds any bytes, and converts none.
    pub(super) fn encoding(&self) -> &'static str {
        if self.locale.starts_with("ENCODING 'SQL_ASCII'") { "SQL_ASCII" } else { "UTF8" }
    }

    /// The options of CREATE DATABASE for its encoding and locale.
    pub(super) fn locale(&self) -> &str {
        &self.locale
    }

    /// A server may spell a locale's name anew, as `de-DE` for `de_DE`.
    pub(super) fn has_locale_of(&self, other: &Self) -> bool {
        let plain = |identity: &Self| identity.locale.replace(['-', '_'], "").to_lowercase();
        plain(self) == plain(other)
    }

    /// The encoding and the locale decide what rows mean, so they go with the content.
    pub(super) fn with_locale_of(&self, other: &Self) -> Self {
        Self { locale: other.locale.clone(), ..self.clone() }
    }

    pub(super) fn is_template(&self) -> bool {
        self.is_template
    }

    fn grant(&self, admin: &mut Client, name: &str, exactly: bool) -> Attempt<()> {
        let database = quote(name);
        let mut statements = vec![format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC")];
        match &self.grants {
            None if exactly => statements
                .push(format!("GRANT CONNECT, TEMPORARY ON DATABASE {database} TO PUBLIC")),
            Some(_) if exactly => statements
                .push(format!("REVOKE ALL ON DATABASE {database} FROM {}", quote(&self.owner))),
            _ => {}
        }
        for (role, privilege, may_hand_on) in
            self.grants.iter().flatten().filter(|(role, ..)| exactly || role.is_some())
        {
            let (role, option) = (
                role.as_deref().map_or("PUBLIC".to_owned(), quote),
                if *may_hand_on { "WITH GRANT OPTION" } else { "" },
            );
            statements.push(format!("GRANT {privilege} ON DATABASE {database} TO {role} {option}"));
        }
        alter(admin, &statements.join(";"))
    }
}

fn set(database: &str, (role, setting): &(Option<String>, String)) -> String {
    let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
    let role = role.as_ref().map(|role| format!("ROLE {} IN ", quote(role))).unwrap_or_default();
    let alter = format!("ALTER {role}DATABASE {} SET {}", quote(database), quote(name));
    if LISTS.contains(&name) {
        return format!(
            "SELECT pg_catalog.set_config({}, {}, true); {alter} FROM CURRENT",
            literal(name),
            literal(value)
        );
    }
    format!("{alter} TO {}", literal(value))
}
