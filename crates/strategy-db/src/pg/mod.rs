//! PostgreSQL, and its `snapshot` strategy.
//!
//! The sandbox is the only database that a plan keeps on the server. Its checkpoints are in the
//! store, so they share what did not change, and nobody can connect to one.

mod build;
mod checks;
mod compare;
mod dump;
mod export;
mod fault;
mod held;
mod identity;
mod large_objects;
mod lexer;
mod merge;
mod origin;
mod others;
mod outline;
mod pooler;
mod proof;
mod recipe;
mod restraints;
mod rewrite;
mod rows;
mod server;
mod session;
mod settings;
mod state;
mod statements;
mod swap;
mod table;
mod tls;

use std::{path::Path, thread, time::Duration};

use build::Builder;
use dump::Dumper;
use identity::Identity;
use origin::{Origin, require_one_server, require_origin};
use others::Others;
use postgres::{Client, error::SqlState};
use proof::Proof;
use retake_sandbox_core::{
    Error, ErrorKind, ResourceType, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, Value, text,
};
use retake_tree_store::{read_note, write_note};
use rewrite::Rewrite;
use server::{Attempt, MONETARY_LOCALE, Server, select_json};
use settings::Settings;
use state::Saved;
use swap::Swap;

use crate::{
    cancel::Caller,
    files::Files,
    report::Report,
    script::{self, Setting},
    strategy::{Merge, Planned, Site, Staged, Strategy},
};

const OLDEST_VERSION: u32 = 13;
const OUTSIDE: &str =
    "roles, other databases, and changes to this database's own grants and settings";
const BYPASS: &str =
    "a program that ignores DATABASE_URL and the PG* variables: it reaches the real database";

pub(crate) struct Postgres;

/// It is short enough for any suffix, and names the plan.
fn clone_name(record: &SandboxRecord) -> String {
    format!(
        "retake_{}_{}",
        record.plan_id,
        record.state_dir.file_name().unwrap_or_default().display()
    )
}

fn database_of(record: &SandboxRecord, server: &Server, side: Side) -> String {
    if side == Side::Original || record.in_place {
        server.original().to_owned()
    } else {
        clone_name(record)
    }
}

/// Connects to the original.
fn probe_server(request: &SandboxRequest) -> Result<(u32, Client)> {
    let server = Server::new(Settings::resolve(&request.resource)?);
    let mut client = server.connect(server.original())?;
    match state::major_version(&mut client)? {
        version @ OLDEST_VERSION.. => Ok((version, client)),
        version => {
            Err(Error::new(ErrorKind::Unavailable, format!("the server is PostgreSQL {version}"))
                .with_hint(format!("It takes version {OLDEST_VERSION} or later.")))
        }
    }
}

/// A record whose URLs say everything, so that a later command's environment cannot redirect it.
fn record_for(
    request: &SandboxRequest,
    strategy: SandboxStrategy,
    is_clone: bool,
) -> Result<SandboxRecord> {
    let settings = Settings::resolve(&request.resource)?;
    let original = settings.part("dbname");
    let mut record = SandboxRecord::new(request, strategy, settings.location(original));
    (record.resource.location, record.resource.secret) =
        (record.location.clone(), settings.secret.clone());
    let database = if is_clone { clone_name(&record) } else { original.to_owned() };
    (record.location, record.variables) =
        (settings.location(&database), settings.variables(&database));
    Ok(record)
}

/// Whether the transaction with this id committed. One whose client was cut off may take a moment.
fn has_committed(server: &Server, id: &str) -> Attempt<bool> {
    let mut client = server.admin().or_else(|_| server.connect(server.original()))?;
    for _ in 0..100 {
        match select_json::<Option<String>>(
            &mut client,
            "SELECT to_json(pg_xact_status($1::text::xid8))::text",
            &[&id],
        )?
        .as_deref()
        {
            Some("in progress") => thread::sleep(Duration::from_millis(100)),
            status => return Ok(status == Some("committed")),
        }
    }
    Err(Error::new(ErrorKind::Busy, format!("the server has not ended transaction {id} yet"))
        .into())
}

impl Strategy for Postgres {
    fn names(&self) -> (ResourceType, SandboxStrategy) {
        (ResourceType::Postgres, SandboxStrategy::Snapshot)
    }

    fn probe_machine(&self) -> Result<()> {
        Dumper::find(0).map(drop)
    }

    fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let (version, mut client) = probe_server(request)?;
        Dumper::find(version)?;
        let sql = "SELECT json_build_array(rolname, rolcreatedb OR rolsuper)::text FROM pg_roles WHERE rolname = current_user";
        match select_json::<(String, bool)>(&mut client, sql, &[])? {
            (_, true) => Ok(()),
            (role, false) => Err(Error::new(
                ErrorKind::Unavailable,
                format!("the role {role} lacks the CREATEDB privilege"),
            )
            .with_hint(format!(
                "A superuser can grant it: ALTER ROLE {} CREATEDB.",
                crate::report::quote(&role)
            ))),
        }
    }

    fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = record_for(request, SandboxStrategy::Snapshot, !request.in_place)?;
        let server = Server::of(&record)?;
        let mut client = server.connect(server.original())?;
        Origin::read(&mut client)?.note_in(&mut record.data);
        let locale = "SELECT to_json(current_setting('lc_monetary'))::text";
        record.data[MONETARY_LOCALE] = select_json(&mut client, locale, &[])?;
        record.not_covered.extend(
            (!request.in_place).then_some(BYPASS).into_iter().chain([OUTSIDE]).map(String::from),
        );
        Ok(record)
    }

    fn create(&self, site: &Site, from: Option<&SavedState>) -> Result<SavedState> {
        if site.record.in_place {
            return self.save(site, Side::Sandbox);
        }
        let (store, server, name) =
            (&*site.store, &Server::of(&site.record)?, &clone_name(&site.record));
        let gone = || {
            Error::new(
                ErrorKind::NotFound,
                format!("the database {} does not exist in that state", server.original()),
            )
        };
        let load = |state: &SavedState| Saved::load(store, state)?.ok_or_else(gone);
        let admin = &mut server.admin()?;
        let identity = &Identity::read(admin, server.original())?.ok_or_else(gone)?;
        let mut builder = Builder { store, server, admin, identity, name, refused: Vec::new() };
        let saved = match from {
            Some(from) => Some(load(from)?),
            None if builder.copy(server.original())? => None,
            None => Some(load(&self.save(site, Side::Original)?)?),
        };
        let differences = match saved {
            Some(saved) => builder.rebuild_as_sandbox(&saved).map_err(build::explain)?,
            None => Vec::new(),
        };
        let mut state = self.save(site, Side::Sandbox)?;
        for difference in differences {
            state.not_covered.push(format!("an exact sandbox: {}", text::escape(difference)));
        }
        state.not_covered.extend(
            builder.refused.iter().map(|name| {
                format!("the setting {name}, which this role may not give the sandbox")
            }),
        );
        Ok(state)
    }

    fn destroy(&self, site: &Site) -> Result<()> {
        // The state directory is there from before the clone is made until after it is dropped.
        if !site.record.state_dir.exists() {
            return Ok(());
        }
        let server = Server::of(&site.record)?;
        Proof::new(site, &server).clear()?;
        if !site.record.in_place {
            build::drop_database(&mut server.admin()?, &clone_name(&site.record))?;
        }
        Ok(())
    }

    /// In place, that the database was dropped is a state like any other, which a rollback mends.
    fn exists(&self, site: &Site) -> Result<bool> {
        Ok(site.record.in_place
            || build::exists(&mut Server::of(&site.record)?.admin()?, &clone_name(&site.record))?)
    }

    fn save(&self, site: &Site, side: Side) -> Result<SavedState> {
        let server = Server::of(&site.record)?;
        // A swap that was cut short has left the database closed.
        Swap::new(site, &server).abandon()?;
        let proof = Proof::new(site, &server);
        proof.clear()?;
        match state::save(&site.store, &server, &database_of(&site.record, &server, side)) {
            Ok((saved, mut state)) => {
                // The original's state is proven when a swap is about to rely on it.
                if side == Side::Sandbox {
                    state.not_covered.extend(proof.of_definition(&saved)?);
                }
                Ok(state)
            }
            Err(fault) if fault.is(&[SqlState::INVALID_CATALOG_NAME]) => {
                let mut state = Files::default().save(&site.store.batch()?)?;
                Origin::read(&mut server.admin()?)?.note_in(&mut state.data);
                Ok(state)
            }
            Err(fault) => Err(fault.into()),
        }
    }

    /// A merge leaves writers their rows, so it needs only to read. A restore must be their last word.
    fn make_way(&self, site: &Site, side: Side) -> Result<()> {
        let server = Server::of(&site.record)?;
        let (mut admin, database) = (server.admin()?, database_of(&site.record, &server, side));
        // It is not known yet whether this server may be written. If so, the write makes its own way.
        if Origin::of(&site.record.data).differs_from(&Origin::read(&mut admin)?) {
            return Ok(());
        }
        let others = if side == Side::Original {
            Others::barring_readers(&mut admin, &database)
        } else {
            Others::find(&mut admin, &database, None)
        };
        Ok(others?.end(&mut admin)?)
    }

    fn compare(&self, site: &Site, [old, new]: [&SavedState; 2]) -> Result<Report> {
        Ok(compare::compare(
            &site.store,
            [Saved::load(&site.store, old)?, Saved::load(&site.store, new)?],
        )?)
    }

    fn plan(&self, site: &Site, merge: &Merge) -> Result<Planned> {
        let server = &Server::of(&site.record)?;
        let mut planned = merge::plan(site, merge)?;
        require_one_server(site, server, merge, &planned)?;
        Origin::of(&merge.present.data).note_in(&mut planned.to.data);
        let load = |state| Saved::load(&site.store, state);
        if let (Some(base), Some(from), Some(to)) =
            (load(merge.base)?, &load(merge.present)?, &load(&planned.to)?)
            && !planned.whole
            && from.tables != to.tables
            && !from.holds_the_same(&site.store, &base)?
        {
            planned.merges_rows = true;
            planned.conflicts = Rewrite {
                site,
                server,
                database: &database_of(&site.record, server, merge.side),
                from,
                to,
                is_merge: true,
            }
            .rehearse()?;
        }
        Ok(planned)
    }

    fn write(&self, site: &Site, staged: &Staged) -> Result<Vec<String>> {
        if staged.changes_nothing() {
            return Ok(Vec::new());
        }
        let server = &Server::of(&site.record)?;
        require_origin(server, staged)?;
        let (from, to) =
            (Saved::load(&site.store, &staged.from)?, Saved::load(&site.store, &staged.to)?);
        let differences = match (&from, &to) {
            (Some(from), Some(to)) if !staged.whole => {
                let rewrite = Rewrite {
                    site,
                    server,
                    database: &database_of(&site.record, server, staged.side),
                    from,
                    to,
                    is_merge: staged.merges_rows,
                };
                rewrite.commit(staged.disconnect, |id| {
                    write_note(&staged.marker(site), &(staged.tag, id))
                })?
            }
            (_, Some(to)) if staged.whole => {
                Swap::new(site, server).begin(staged, from.as_ref(), to)?
            }
            _ => Vec::new(),
        };
        let name = &site.record.resource.name;
        let tell = |difference| format!("In `{name}`, {}.", text::escape(difference));
        Ok(differences.iter().map(tell).collect())
    }

    fn was_written(&self, site: &Site, staged: &Staged) -> Result<bool> {
        let server = Server::of(&site.record)?;
        Swap::new(site, &server).abandon()?;
        match read_note::<(u64, String)>(&staged.marker(site))? {
            Some((tag, id)) if tag == staged.tag => {
                require_origin(&server, staged)?;
                Ok(has_committed(&server, &id)?)
            }
            _ => Ok(false),
        }
    }

    fn conclude(&self, site: &Site, _: &Staged) -> Result<Vec<String>> {
        Ok(Swap::new(site, &Server::of(&site.record)?).conclude()?)
    }

    fn sql(
        &self,
        site: &Site,
        script: &str,
        parameters: &[Value],
        caller: &Caller,
    ) -> Result<Vec<Rows>> {
        let (admitted, server) =
            (statements::admit(script, parameters, Setting::Alone)?, Server::of(&site.record)?);
        let mut client =
            server.connect_as(&database_of(&site.record, &server, Side::Sandbox), "retake sql")?;
        let cancel = server::canceller(&client, tls::configure(&server.settings)?.1);
        let results = caller.serve(cancel, || {
            statements::run(&mut client, &admitted, parameters, Setting::Alone)
        })?;
        // Only in a transaction can a savepoint be made.
        if client.batch_execute("SAVEPOINT retake").is_ok() {
            Err(script::left_open())
        } else {
            Ok(results)
        }
    }

    fn export(&self, site: &Site, state: &SavedState, directory: &Path) -> Result<()> {
        let path = directory.join(format!("{}.sql", site.record.resource.name));
        Saved::load(&site.store, state)?
            .map_or(Ok(()), |saved| export::export(&site.store, &saved, &path))
    }
}

/// Takes the bytes for a script and for a dump, and panics at a wrong result.
#[cfg(feature = "testing")]
pub fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let statements = lexer::split(&text);
    assert!(statements.iter().map(|statement| statement.text.len()).sum::<usize>() <= text.len());
    let admitted = statements::admit(&text, &[], Setting::Alone);
    assert!(admitted.is_err() || admitted.is_ok_and(|admitted| admitted.len() == statements.len()));
    assert!(dump::entries(&text).values().all(|entry| text.contains(entry.name)));
}
