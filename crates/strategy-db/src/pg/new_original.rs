//! Making a database from a state that was pulled. It gets its name only once it is whole.

use postgres::error::SqlState;
use retake_sandbox_core::{Error, ErrorKind, NewOriginal, Resource, Result, text};
use retake_store::{Store, fault, object::hash};

use super::{
    build::{Builder, database_exists, drop_database},
    error::{PgError, PgResult},
    query::{alter, select_json},
    restore_script::Scope,
    server::Server,
    settings::Settings,
    state::SavedDatabase,
};
use crate::sql::quote;

pub(super) fn exists(resource: &Resource) -> Result<bool> {
    let server = Server::new(Settings::resolve(resource)?);
    Ok(database_exists(&mut server.admin()?, server.original())?)
}

pub(super) fn make(store: &Store, request: &NewOriginal) -> Result<Vec<String>> {
    let Some(saved) = SavedDatabase::load(store, &request.state)? else {
        return Err(Error::new(ErrorKind::NotFound, "the database did not exist in that state")
            .with_hint(
                "Pull an earlier state with `--checkpoint`, or leave it out with `--without`.",
            ));
    };
    let server = Server::new(Settings::resolve(&request.resource)?);
    // The next try from this store gets the same name, and so clears away what this one leaves.
    let place = [store.home().as_os_str().as_encoded_bytes(), server.original().as_bytes()];
    let temporary = format!("retake_pull_{:.16}", hash(&place.concat()).to_string());
    drop_database(&mut server.admin()?, &temporary)?;
    match build(store, &server, &saved, &temporary) {
        Ok(differences) => {
            let name = &request.resource.name;
            Ok(differences.iter().map(|it| format!("In `{name}`, {}.", text::escape(it))).collect())
        }
        Err(failure) => {
            drop_database(&mut server.admin()?, &temporary)?;
            Err(explain(failure))
        }
    }
}

fn build(
    store: &Store,
    server: &Server,
    saved: &SavedDatabase,
    temporary: &str,
) -> PgResult<Vec<String>> {
    let admin = &mut server.admin()?;
    let roles: Vec<String> =
        select_json(admin, "SELECT json_agg(rolname)::text FROM pg_roles", &[])?;
    let own_role: String = select_json(admin, "SELECT to_json(current_user)::text", &[])?;
    let properties = &saved.properties.on_another_server(&own_role, &roles);
    let mut builder =
        Builder { store, server, admin, properties, name: temporary, refused_settings: Vec::new() };
    let mut differences = builder.rebuild(saved, Scope::ALL)?;
    let refused = builder.refused_settings;
    differences.extend(refused.iter().map(|name| format!("this role may not set {name}")));

    let temporary = quote(temporary);
    if properties.is_open_to_public() {
        alter(admin, &format!("GRANT CONNECT, TEMPORARY ON DATABASE {temporary} TO PUBLIC"))?;
    }
    fault::point("name a pulled database")?;
    alter(admin, &format!("ALTER DATABASE {temporary} RENAME TO {}", quote(server.original())))?;
    Ok(differences)
}

fn explain(failure: PgError) -> Error {
    let lacks_something =
        failure.is(&[SqlState::UNDEFINED_OBJECT, SqlState::INSUFFICIENT_PRIVILEGE]);
    let error = Error::from(failure).with_context("the database cannot be made on this server");
    if !lacks_something {
        return error;
    }
    error.with_hint(
        "The server needs the roles and extensions that the database names. \
         Create those, and connect as a role that may make all that it holds.",
    )
}
