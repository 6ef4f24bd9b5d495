//! PostgreSQL, and its `snapshot` strategy.
//!
//! The sandbox is the only database that a plan keeps on the server. Its checkpoints are in the
//! store, so they share what did not change, and nobody can connect to one.

mod application;
mod build;
mod capture;
mod checks;
mod compare;
mod constraints;
mod ddl_equivalences;
mod dump;
mod error;
mod evidence;
mod export;
mod large_objects;
mod lexer;
mod merge;
mod names;
mod new_original;
mod other_connections;
mod outline;
mod pg_dump;
mod pgpass;
mod pooler;
mod properties;
mod query;
mod recent_rows;
mod redirect;
mod restore_script;
mod rewrite;
mod row_reader;
mod saved_rows;
mod sequence;
mod server;
mod server_id;
mod service;
mod settings;
mod state;
mod statements;
mod swap;
mod table;
mod tls;
mod transaction;
mod trial_restore;
mod values;
mod walk;

use std::path::Path;

use build::Builder;
use capture::Captured;
use merge::require_one_server;
use names::{clone_name, database_of};
use other_connections::OtherConnections;
use pg_dump::PgDump;
use postgres::{Client, error::SqlState};
use properties::DatabaseProperties;
use query::{major_version, select_json};
pub use redirect::relay;
use retake_sandbox_core::{
    Error, ErrorKind, NewOriginal, Redirect, Resource, ResourceType, Result, Rows, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedState, Side, Value, text,
};
use retake_store::{Store, read_note, write_note};
use retake_tree_store::ThreeWay;
use rewrite::Rewrite;
use server::{MONETARY_LOCALE, Server};
use server_id::{ServerId, require_same_server};
pub use service::service_engine;
use settings::Settings;
use state::SavedDatabase;
use swap::Swap;
use trial_restore::TrialRestore;

use crate::{
    cancel::Caller,
    context::DatabaseContext,
    files::StateFiles,
    portions::is_composed,
    report::Report,
    script::{self, ScriptMode},
    sql::quote,
    strategy::{Merge, Planned, Staged, Strategy},
    versions::Pair,
};

const OLDEST_VERSION: u32 = 13;
/// What a sandbox does not cover.
const OUTSIDE: &str =
    "roles, other databases, and changes to this database's own grants and settings";

pub(crate) struct Postgres;

/// Connects to the database that `request` names.
fn connect_to_original(request: &SandboxRequest) -> Result<Client> {
    let server = Server::new(Settings::resolve(&request.resource)?);
    Ok(server.connect(server.original())?)
}

/// The server's major version, unless it is too old.
fn require_supported_version(client: &mut Client) -> Result<u32> {
    let version = major_version(client)?;
    if version < OLDEST_VERSION {
        return Err(Error::new(
            ErrorKind::Unavailable,
            format!("the server is PostgreSQL {version}"),
        )
        .with_hint(format!("It takes version {OLDEST_VERSION} or later.")));
    }
    Ok(version)
}

/// A record whose URLs say everything, so that a later command's environment cannot redirect it.
fn record_for(request: &SandboxRequest, strategy: SandboxStrategy) -> Result<SandboxRecord> {
    let settings = Settings::resolve(&request.resource)?;
    let original = settings.part("dbname");
    let is_clone = strategy == SandboxStrategy::Snapshot && !request.in_place;
    let mut record = SandboxRecord::new(request, strategy, settings.location(original));
    record.resource.location = record.location.clone();
    record.resource.secret = settings.secret.clone();
    let database = if is_clone { clone_name(&record) } else { original.to_owned() };
    record.location = settings.location(&database);
    record.variables = settings.variables(&database);
    Ok(record)
}

impl Strategy for Postgres {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Postgres
    }

    fn sandbox_strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
    }

    fn probe_machine(&self) -> Result<()> {
        PgDump::find(0).map(drop)
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let mut client = connect_to_original(request)?;
        PgDump::find(require_supported_version(&mut client)?)?;
        let sql = "SELECT json_build_array(rolname, rolcreatedb OR rolsuper)::text FROM pg_roles WHERE rolname = current_user";
        let (role, may_create): (String, bool) = select_json(&mut client, sql, &[])?;
        if may_create {
            return Ok(());
        }
        let message = format!("the role {role} lacks the CREATEDB privilege");
        let hint = format!("A superuser can grant it: ALTER ROLE {} CREATEDB.", quote(&role));
        Err(Error::new(ErrorKind::Unavailable, message).with_hint(hint))
    }

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = record_for(request, SandboxStrategy::Snapshot)?;
        let server = Server::of(&record)?;
        let mut client = server.connect(server.original())?;
        ServerId::read(&mut client)?.record_in(&mut record.data);
        let locale = "SELECT to_json(current_setting('lc_monetary'))::text";
        record.data[MONETARY_LOCALE] = select_json(&mut client, locale, &[])?;
        redirect::record_own_address(&mut client, &mut record.data)?;
        record.not_covered.push(OUTSIDE.to_owned());
        Ok(record)
    }

    fn create(&self, context: &DatabaseContext, from: Option<&SavedState>) -> Result<SavedState> {
        if context.record.in_place {
            return self.save(context, Side::Sandbox);
        }
        let store = &*context.store;
        let server = &Server::of(&context.record)?;
        let name = &clone_name(&context.record);
        let gone = || {
            Error::new(
                ErrorKind::NotFound,
                format!("the database {} does not exist in that state", server.original()),
            )
        };
        let load = |state: &SavedState| SavedDatabase::load(store, state)?.ok_or_else(gone);
        let admin = &mut server.admin()?;
        let properties = &DatabaseProperties::read(admin, server.original())?.ok_or_else(gone)?;
        let mut builder =
            Builder { store, server, admin, properties, name, refused_settings: Vec::new() };
        let saved = match from {
            Some(from) => Some(load(from)?),
            None if builder.copy(server.original())? => None,
            None => Some(load(&self.save(context, Side::Original)?)?),
        };
        let differences = match saved {
            Some(saved) => {
                builder.rebuild_as_sandbox(&saved).map_err(build::explain_rebuild_failure)?
            }
            None => Vec::new(),
        };
        let mut state = self.save(context, Side::Sandbox)?;
        for difference in differences {
            state.not_covered.push(format!("an exact sandbox: {}", text::escape(difference)));
        }
        state.not_covered.extend(
            builder.refused_settings.iter().map(|name| {
                format!("the setting {name}, which this role may not give the sandbox")
            }),
        );
        Ok(state)
    }

    fn destroy(&self, context: &DatabaseContext) -> Result<()> {
        // The state directory is there from before the clone is made until after it is dropped.
        if !context.record.state_dir.exists() {
            return Ok(());
        }
        let server = Server::of(&context.record)?;
        TrialRestore::new(context, &server).clear()?;
        if !context.record.in_place {
            build::drop_database(&mut server.admin()?, &clone_name(&context.record))?;
        }
        Ok(())
    }

    fn has_original(&self, resource: &Resource) -> Result<Option<bool>> {
        new_original::exists(resource).map(Some)
    }

    fn make_original(&self, store: &Store, request: &NewOriginal) -> Result<Vec<String>> {
        new_original::make(store, request)
    }

    fn adopt_state(&self, record: &SandboxRecord, state: &mut SavedState) {
        ServerId::of(&record.data).replace_in(&mut state.data);
    }

    /// In place, a dropped database does not mean a lost sandbox: it is a state like any other,
    /// which a rollback mends.
    fn exists(&self, context: &DatabaseContext) -> Result<bool> {
        Ok(context.record.in_place
            || build::database_exists(
                &mut Server::of(&context.record)?.admin()?,
                &clone_name(&context.record),
            )?)
    }

    fn redirect(&self, context: &DatabaseContext) -> Result<Option<Redirect>> {
        redirect::describe(&context.record).map(Some)
    }

    fn leftovers(&self, context: &DatabaseContext) -> Result<Vec<String>> {
        redirect::leftovers(&context.record)
    }

    fn disk_usage(&self, context: &DatabaseContext) -> Result<u64> {
        let sql = "SELECT to_json(coalesce(sum(pg_database_size(oid)), 0))::text FROM pg_database WHERE datname = $1";
        let mut admin = Server::of(&context.record)?.admin()?;
        Ok(select_json(&mut admin, sql, &[&clone_name(&context.record)])?)
    }

    fn save(&self, context: &DatabaseContext, side: Side) -> Result<SavedState> {
        let server = Server::of(&context.record)?;
        // A swap that was cut short has left the database closed.
        Swap::new(context, &server).abandon()?;
        let trial = TrialRestore::new(context, &server);
        trial.clear()?;
        match capture::save(&context.store, &server, &database_of(&context.record, &server, side)) {
            Ok(Captured { saved, mut state }) => {
                // The original's state is tried only when a swap is about to rely on it.
                if side == Side::Sandbox {
                    state.not_covered.extend(trial.of_definition(&saved)?);
                }
                Ok(state)
            }
            Err(failure) if failure.is(&[SqlState::INVALID_CATALOG_NAME]) => {
                let mut state = StateFiles::default().save(&context.store.batch()?)?;
                ServerId::read(&mut server.admin()?)?.record_in(&mut state.data);
                Ok(state)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// Ends the connections that are in the way. A merge into the original keeps other writers'
    /// rows, so it needs only to read. A restore of the sandbox must come after their last write.
    fn make_way(&self, context: &DatabaseContext, side: Side) -> Result<()> {
        let server = Server::of(&context.record)?;
        let mut admin = server.admin()?;
        let database = database_of(&context.record, &server, side);
        // Another server answers, and it is not known yet whether that one may be written. If it
        // may, the write itself ends the connections.
        if ServerId::of(&context.record.data).differs_from(&ServerId::read(&mut admin)?) {
            return Ok(());
        }
        let others = if side == Side::Original {
            OtherConnections::blocking_readers(&mut admin, &database)
        } else {
            OtherConnections::find(&mut admin, &database, None)
        };
        Ok(others?.terminate(&mut admin)?)
    }

    fn compare(&self, context: &DatabaseContext, states: Pair<&SavedState>) -> Result<Report> {
        compare::compare(&context.store, states)
    }

    fn plan(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
        let server = &Server::of(&context.record)?;
        let mut planned = merge::plan(context, merge)?;
        require_one_server(context, server, merge, &planned)?;
        ServerId::of(&merge.present.data).record_in(&mut planned.to.data);
        let states = ThreeWay { base: merge.base, present: merge.present, incoming: &planned.to };
        let loaded = states.try_map(|state| SavedDatabase::load(&context.store, state))?;
        // Rows of two sides may break a constraint together, which only the server can tell.
        if let ThreeWay { base: Some(base), present: Some(from), incoming: Some(to) } = &loaded
            && !planned.replaces_database
            && from.tables != to.tables
            && (is_composed(merge.incoming) || !from.holds_the_same(&context.store, base)?)
        {
            let database = &database_of(&context.record, server, merge.side);
            let rewrite = Rewrite { context, server, database, from, to, is_merge: true };
            planned.merges_rows = true;
            planned.conflicts = rewrite.rehearse()?;
        }
        Ok(planned)
    }

    fn plan_saved(&self, context: &DatabaseContext, merge: &Merge) -> Result<Planned> {
        Ok(merge::plan(context, merge)?)
    }

    fn write(&self, context: &DatabaseContext, staged: &Staged) -> Result<Vec<String>> {
        if staged.changes_nothing() {
            return Ok(Vec::new());
        }
        let server = &Server::of(&context.record)?;
        require_same_server(server, staged)?;
        let from = SavedDatabase::load(&context.store, &staged.from)?;
        let to = SavedDatabase::load(&context.store, &staged.to)?;
        let differences = match (&from, &to) {
            (Some(from), Some(to)) if !staged.replaces_database => {
                let rewrite = Rewrite {
                    context,
                    server,
                    database: &database_of(&context.record, server, staged.side),
                    from,
                    to,
                    is_merge: staged.merges_rows,
                };
                rewrite.commit(staged.disconnect, |transaction_id| {
                    write_note(&staged.marker(context), &(staged.tag, transaction_id))
                })?
            }
            (_, Some(to)) if staged.replaces_database => {
                Swap::new(context, server).begin(staged, from.as_ref(), to)?
            }
            _ => Vec::new(),
        };
        let name = &context.record.resource.name;
        let tell = |difference| format!("In `{name}`, {}.", text::escape(difference));
        Ok(differences.iter().map(tell).collect())
    }

    fn was_written(&self, context: &DatabaseContext, staged: &Staged) -> Result<bool> {
        let server = Server::of(&context.record)?;
        Swap::new(context, &server).abandon()?;
        match read_note::<(u64, String)>(&staged.marker(context))? {
            Some((tag, transaction_id)) if tag == staged.tag => {
                require_same_server(&server, staged)?;
                Ok(server.has_committed(&transaction_id)?)
            }
            _ => Ok(false),
        }
    }

    fn conclude(&self, context: &DatabaseContext, _: &Staged) -> Result<Vec<String>> {
        Ok(Swap::new(context, &Server::of(&context.record)?).conclude()?)
    }

    fn sql(
        &self,
        context: &DatabaseContext,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        let admitted = statements::admit(script, parameters, ScriptMode::OwnConnection)?;
        let server = Server::of(&context.record)?;
        let mut client = server
            .connect_as(&database_of(&context.record, &server, Side::Sandbox), "retake sql")?;
        let cancel = server::canceller(&client, tls::configure(&server.settings)?.connector);
        let results = caller.run_cancellable(cancel, || {
            statements::run(&mut client, &admitted, parameters, ScriptMode::OwnConnection)
        })?;
        // Only in a transaction can a savepoint be made.
        if client.batch_execute("SAVEPOINT retake").is_ok() {
            Err(script::left_open())
        } else {
            Ok(results)
        }
    }

    fn export(
        &self,
        context: &DatabaseContext,
        state: &SavedState,
        directory: &Path,
    ) -> Result<()> {
        let path = directory.join(format!("{}.sql", context.record.resource.name));
        match SavedDatabase::load(&context.store, state)? {
            Some(saved) => export::export(&context.store, &saved, &path),
            None => Ok(()),
        }
    }
}

/// Takes the bytes for a script and for a dump, and panics at a wrong result.
#[cfg(feature = "testing")]
pub fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let statements = lexer::split(&text);
    assert!(statements.iter().map(|statement| statement.text.len()).sum::<usize>() <= text.len());
    let admitted = statements::admit(&text, &[], ScriptMode::OwnConnection);
    assert!(admitted.is_err() || admitted.is_ok_and(|admitted| admitted.len() == statements.len()));
    assert!(dump::entries(&text).values().all(|entry| text.contains(entry.name)));
}
