//! An open transaction on a SQLite file.
//!
//! The backup API cannot read what is not committed. So a state is a copy of the base, into
//! which the keeper writes the tables that its statements may have changed.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Choices, Error, ErrorKind, Prefer, Result, Rows, SandboxRecord, SandboxRequest,
    SandboxStrategy, SavedState, Side, Value,
};
use retake_store::lock;
use rusqlite::Connection;

use super::{
    Sqlite,
    connection::{open, open_scratch, prepare_for_copying},
    error::{SqliteError, SqliteResult},
    image, path_of,
    schema::{Kind, PRAGMAS, Schema},
    scratch::ScratchCopy,
    shape::TableShape,
    statements::Session,
};
use crate::{
    context::DatabaseContext,
    engine::{Engine, OpenTransaction},
    portions::Portions,
    script::ScriptMode,
    sql::quote,
    strategy::{Merge, Purpose, Staged, Strategy},
    versions::Pair,
};

const LOCKS: &str = "other writers: the transaction locks them out until the plan closes. \
                     Without WAL it locks out readers too, once it has changed 64 MiB";

impl Engine for Sqlite {
    fn probe_transaction(&self, request: &SandboxRequest) -> Result<()> {
        self.probe(request)
    }

    fn reserve_transaction(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = SandboxRecord::new(
            request,
            SandboxStrategy::TransactionRollback,
            request.resource.location.clone(),
        );
        record.not_covered.push(LOCKS.to_owned());
        Ok(record)
    }

    fn begin(&self, record: &SandboxRecord) -> Result<Box<dyn OpenTransaction>> {
        let path = path_of(record, Side::Original)?;
        let begin = || -> SqliteResult<Session> {
            let db = open(path)?;
            // Until this cache of 64 MiB spills, the file itself is untouched.
            db.execute_batch("PRAGMA cache_size = -65536; BEGIN IMMEDIATE")?;
            Session::new(db, ScriptMode::InTransaction)
        };
        let session = begin().map_err(|failure| failure.at(path))?;
        Ok(Box::new(SqliteTransaction { session, path: path.to_owned() }))
    }

    fn capture(
        &self,
        context: &DatabaseContext,
        base: Option<&SavedState>,
        write_state: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<SavedState> {
        let Some(base) = base else { return self.save_sound(context) };
        let copy = ScratchCopy::of(&context.store, base)?;
        write_state(&copy.path)?;
        let mut state =
            image::save(&context.store, &copy.path).map_err(|failure| failure.at(&copy.path))?;
        state.data = base.data.clone();
        Ok(state)
    }

    fn captures_snapshots(&self) -> bool {
        true
    }

    fn has_committed(&self, context: &DatabaseContext, _: &str, staged: &Staged) -> Result<bool> {
        // Others may have written since, so it is enough that nothing is left to bring in.
        let present = self.save(context, Side::Original)?;
        let merge = Merge {
            side: Side::Original,
            base: &staged.from,
            present: &present,
            incoming: &staged.to,
            prefer: Some(Prefer::Original),
            choices: Choices::NONE,
            portions: Portions::default(),
            purpose: Purpose::Undo,
        };
        let merged = self.plan(context, &merge)?.to;
        Ok(self.report(context, Pair { old: &present, new: &merged })?.is_empty())
    }
}

struct SqliteTransaction {
    session: Session,
    path: PathBuf,
}

impl OpenTransaction for SqliteTransaction {
    fn control(&mut self, sql: &str) -> Result<()> {
        self.session.db.execute_batch(sql).map_err(|cause| SqliteError::from(cause).at(&self.path))
    }

    fn run(&mut self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        self.session.run(script, parameters)
    }

    fn is_open(&mut self) -> bool {
        !self.session.db.is_autocommit()
    }

    fn write_state(&mut self, path: &Path) -> Result<()> {
        open_scratch(path)
            .and_then(|copy| self.bring_up_to_date(&copy))
            .map_err(|failure| failure.at(&self.path))
    }

    #[allow(unsafe_code)]
    fn check_constraints(&mut self) -> Result<()> {
        let mut violated = 0;
        let mut highest = 0;
        // SAFETY: the connection is open and used by this thread alone, and both pointers are valid.
        unsafe {
            rusqlite::ffi::sqlite3_db_status(
                self.session.db.handle(),
                rusqlite::ffi::SQLITE_DBSTATUS_DEFERRED_FKS,
                &mut violated,
                &mut highest,
                0,
            );
        }
        if violated == 0 {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Database,
            "the transaction cannot commit: a deferred foreign key is violated",
        )
        .with_hint("`PRAGMA foreign_key_check` in `retake plan sql` lists the rows to mend."))
    }

    /// SQLite has no transaction ids, so `has_committed` looks at the rows instead.
    fn id(&mut self) -> Result<String> {
        Ok(String::new())
    }

    fn canceller(&self) -> Box<dyn Fn() + Send + Sync> {
        let handle = self.session.db.get_interrupt_handle();
        Box::new(move || handle.interrupt())
    }
}

impl SqliteTransaction {
    /// Turns `copy`, which holds the base, into the transaction's present state.
    fn bring_up_to_date(&self, copy: &Connection) -> SqliteResult<()> {
        let db = &self.session.db;
        prepare_for_copying(copy)?;
        copy.execute_batch("PRAGMA ignore_check_constraints = ON; BEGIN")?;
        let old = Schema::read(copy, "main")?;
        let new = Schema::read(db, "main")?;
        let written = lock(&self.session.authorizer).written_tables.clone();
        old.drop_from(copy, |key, object| {
            new.objects.get(key) != Some(object)
                || (object.kind == Kind::Table && written.contains(key))
        })?;
        for object in new.missing_from(copy)? {
            object.create(copy)?;
            if object.kind == Kind::Table {
                let columns = TableShape::read(db, "main", &object.name)?.all_names();
                copy_rows(db, copy, &object.name, &columns)?;
            }
        }
        if db.table_exists(Some("main"), "sqlite_sequence")?
            && copy.table_exists(Some("main"), "sqlite_sequence")?
        {
            copy.execute_batch("DELETE FROM sqlite_sequence")?;
            copy_rows(db, copy, "sqlite_sequence", "name, seq")?;
        }
        for pragma in PRAGMAS {
            copy.execute_batch(&format!("PRAGMA {pragma} = {}", new.pragma(db, pragma)?))?;
        }
        Ok(copy.execute_batch("COMMIT")?)
    }
}

fn copy_rows(from: &Connection, to: &Connection, table: &str, columns: &str) -> SqliteResult<()> {
    let table = quote(table);
    let mut select = from.prepare(&format!("SELECT {columns} FROM main.{table}"))?;
    let width = select.column_count();
    let mut insert = to.prepare(&format!(
        "INSERT OR ABORT INTO main.{table} ({columns}) VALUES ({})",
        vec!["?"; width].join(", ")
    ))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        for index in 0..width {
            insert.raw_bind_parameter(index + 1, row.get_ref(index)?)?;
        }
        insert.raw_execute()?;
    }
    Ok(())
}
