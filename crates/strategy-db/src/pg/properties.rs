//! A database's properties besides its content: its owner, locale, grants and settings. Neither a
//! copy of a database nor one that takes its name gets them by itself.

use postgres::{Client, error::SqlState};
use serde::{Deserialize, Serialize};

use super::{
    error::PgResult,
    query::{alter, literal, select_json},
};
use crate::sql::quote;

/// The settings whose values are lists of names. Only `FROM CURRENT` copies one exactly.
const LIST_SETTINGS: [&str; 4] =
    ["search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries"];
/// A smaller database is copied by the server's usual method.
const CLONED_BYTES: i64 = 32 << 20;

/// Part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct DatabaseProperties {
    owner: String,
    /// The options of CREATE DATABASE for its encoding and locale.
    locale: String,
    tablespace: Option<String>,
    connection_limit: i32,
    is_template: bool,
    comment: Option<String>,
    /// `None` if they are the defaults.
    grants: Option<Vec<Grant>>,
    settings: Vec<DatabaseSetting>,
}

/// A privilege on a database. It is stored as an array of its fields, in this order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "(Option<String>, String, bool)")]
struct Grant {
    /// `None` is PUBLIC.
    role: Option<String>,
    privilege: String,
    with_grant_option: bool,
}

impl From<Grant> for (Option<String>, String, bool) {
    fn from(grant: Grant) -> Self {
        (grant.role, grant.privilege, grant.with_grant_option)
    }
}

/// What `ALTER DATABASE ... SET` has set. It is stored as an array of its fields, in this order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "(Option<String>, String)")]
struct DatabaseSetting {
    /// The role, if the setting is for one alone.
    role: Option<String>,
    /// As `name=value`.
    assignment: String,
}

impl From<DatabaseSetting> for (Option<String>, String) {
    fn from(setting: DatabaseSetting) -> Self {
        (setting.role, setting.assignment)
    }
}

impl DatabaseProperties {
    pub(super) fn read(client: &mut Client, database: &str) -> PgResult<Option<Self>> {
        select_json(client, include_str!("queries/properties.sql"), &[&database])
    }

    /// Makes a database that nobody can connect to yet: a copy of `template`, or else empty.
    pub(super) fn create(
        &self,
        admin: &mut Client,
        name: &str,
        template: Option<&str>,
    ) -> PgResult<()> {
        let source = match template {
            Some(template) => quote(template),
            None => format!("template0 {}", self.locale),
        };
        let tablespace = self
            .tablespace
            .as_ref()
            .map(|name| format!("TABLESPACE {}", quote(name)))
            .unwrap_or_default();
        let may_give: bool = admin
            .query_one("SELECT pg_has_role($1::name, 'MEMBER')", &[&self.owner])?
            .try_get(0)?;
        let owner = if may_give { format!("OWNER {}", quote(&self.owner)) } else { String::new() };
        let create = format!(
            "CREATE DATABASE {} TEMPLATE {source} {owner} {tablespace} ALLOW_CONNECTIONS false",
            quote(name)
        );
        if let Some(template) = template
            && is_worth_cloning(admin, template)?
        {
            admin.batch_execute("SET file_copy_method = clone")?;
            return alter(admin, &format!("{create} STRATEGY FILE_COPY"));
        }
        alter(admin, &create)
    }

    /// Opens a clone to the roles that the original names. PUBLIC stays out, since pg_hba.conf may
    /// guard the original by its name. Returns the settings that this role may not copy.
    pub(super) fn open_clone(&self, admin: &mut Client, name: &str) -> PgResult<Vec<String>> {
        alter(admin, &self.grants_for_clone(name))?;
        let mut refused = Vec::new();
        for setting in &self.settings {
            match alter(admin, &set_statement(name, setting)) {
                Err(failure) if failure.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
                    refused.extend(setting.assignment.split('=').next().map(String::from))
                }
                done => done?,
            }
        }
        alter(admin, &format!("ALTER DATABASE {} ALLOW_CONNECTIONS true", quote(name)))?;
        Ok(refused)
    }

    /// Closes the database `name` to connections, and gives it all of these properties.
    pub(super) fn apply_to(&self, admin: &mut Client, name: &str) -> PgResult<()> {
        let database = quote(name);
        alter(
            admin,
            &format!(
                "ALTER DATABASE {database} ALLOW_CONNECTIONS false CONNECTION LIMIT {}; COMMENT ON DATABASE {database} IS {}",
                self.connection_limit,
                self.comment.as_deref().map_or("NULL".to_owned(), literal),
            ),
        )?;
        self.settings.iter().try_for_each(|setting| alter(admin, &set_statement(name, setting)))?;
        alter(admin, &self.exact_grants(name))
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
        let plain = |properties: &Self| properties.locale.replace(['-', '_'], "").to_lowercase();
        plain(self) == plain(other)
    }

    /// The encoding and the locale decide what rows mean, so they go with the content.
    pub(super) fn with_locale_of(&self, other: &Self) -> Self {
        Self { locale: other.locale.clone(), ..self.clone() }
    }

    /// The properties for a new database of `owner`, on a server that has these `roles`.
    pub(super) fn on_another_server(&self, owner: &str, roles: &[String]) -> Self {
        let mut properties = self.clone();
        if !roles.contains(&properties.owner) {
            properties.owner = owner.to_owned();
        }
        properties.tablespace = None;
        let is_known = |role: &Option<String>| role.iter().all(|role| roles.contains(role));
        if let Some(grants) = &mut properties.grants {
            grants.retain(|grant| is_known(&grant.role));
        }
        properties.settings.retain(|setting| is_known(&setting.role));
        properties
    }

    /// Whether anyone who may log in may connect to it.
    pub(super) fn is_open_to_public(&self) -> bool {
        let opens = |grant: &Grant| grant.role.is_none() && grant.privilege == "CONNECT";
        self.grants.as_ref().is_none_or(|grants| grants.iter().any(opens))
    }

    pub(super) fn is_template(&self) -> bool {
        self.is_template
    }

    /// The statements that give the database `name` the grants to named roles, and none to PUBLIC.
    fn grants_for_clone(&self, name: &str) -> String {
        let database = quote(name);
        let mut statements = vec![format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC")];
        let to_roles = self.grants.iter().flatten().filter(|grant| grant.role.is_some());
        statements.extend(to_roles.map(|grant| grant_statement(name, grant)));
        statements.join(";")
    }

    /// The statements that give the database `name` exactly these grants.
    fn exact_grants(&self, name: &str) -> String {
        let database = quote(name);
        let mut statements = vec![format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC")];
        match &self.grants {
            None => statements
                .push(format!("GRANT CONNECT, TEMPORARY ON DATABASE {database} TO PUBLIC")),
            Some(grants) => {
                statements
                    .push(format!("REVOKE ALL ON DATABASE {database} FROM {}", quote(&self.owner)));
                statements.extend(grants.iter().map(|grant| grant_statement(name, grant)));
            }
        }
        statements.join(";")
    }
}

/// Whether the server can clone the files of `template`, and they are large enough to make up for
/// the two checkpoints which that costs. Without reflinks, the server's kernel copies them.
fn is_worth_cloning(admin: &mut Client, template: &str) -> PgResult<bool> {
    let sql = "SELECT to_json(pg_database_size($1::name) >= $2)::text FROM pg_settings
               WHERE name = 'file_copy_method' AND 'clone' = ANY (enumvals)";
    Ok(select_json::<Option<bool>>(admin, sql, &[&template, &CLONED_BYTES])? == Some(true))
}

/// The statement that gives `database` a setting.
fn set_statement(database: &str, setting: &DatabaseSetting) -> String {
    let DatabaseSetting { role, assignment } = setting;
    let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
    let role = role.as_ref().map(|role| format!("ROLE {} IN ", quote(role))).unwrap_or_default();
    let alter = format!("ALTER {role}DATABASE {} SET {}", quote(database), quote(name));
    if LIST_SETTINGS.contains(&name) {
        return format!(
            "SELECT pg_catalog.set_config({}, {}, true); {alter} FROM CURRENT",
            literal(name),
            literal(value)
        );
    }
    format!("{alter} TO {}", literal(value))
}

fn grant_statement(database: &str, grant: &Grant) -> String {
    let role = grant.role.as_deref().map_or("PUBLIC".to_owned(), quote);
    let option = if grant.with_grant_option { "WITH GRANT OPTION" } else { "" };
    format!("GRANT {} ON DATABASE {} TO {role} {option}", grant.privilege, quote(database))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> serde_json::Value {
        serde_json::json!({
            "owner": "me",
            "locale": "ENCODING 'UTF8' LC_COLLATE 'de_DE'",
            "tablespace": null,
            "connection_limit": -1,
            "is_template": false,
            "comment": null,
            "grants": [[null, "CONNECT", false], ["app", "CREATE", true]],
            "settings": [["app", "work_mem=8MB"]],
        })
    }

    fn properties() -> DatabaseProperties {
        serde_json::from_value(stored()).unwrap()
    }

    #[test]
    fn grants_and_settings_are_stored_as_arrays() {
        assert_eq!(serde_json::to_value(properties()).unwrap(), stored());
    }

    #[test]
    fn a_clone_is_closed_to_public() {
        assert_eq!(
            properties().grants_for_clone("d"),
            "REVOKE ALL ON DATABASE \"d\" FROM PUBLIC;\
         GRANT CREATE ON DATABASE \"d\" TO \"app\" WITH GRANT OPTION"
        );
        assert!(
            properties().exact_grants("d").contains("GRANT CONNECT ON DATABASE \"d\" TO PUBLIC")
        );
    }

    #[test]
    fn a_setting_keeps_its_role() {
        assert_eq!(
            set_statement("d", &properties().settings[0]),
            r#"ALTER ROLE "app" IN DATABASE "d" SET "work_mem" TO E'8MB'"#
        );
    }

    #[test]
    fn the_spelling_of_a_locale_does_not_count() {
        let with = |collation| DatabaseProperties {
            locale: format!("ENCODING 'UTF8' LC_COLLATE '{collation}'"),
            ..properties()
        };
        assert!(with("de-DE").has_locale_of(&properties()));
        assert!(!with("en_US").has_locale_of(&properties()));
    }
}
