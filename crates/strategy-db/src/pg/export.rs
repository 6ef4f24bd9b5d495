//! Writing a saved database as a script that psql can run in an empty one.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::{ContentReader, Store};

use super::{
    query::literal,
    restore_script::{self, Scope, Step},
    server::OWN_SETTINGS,
    state::SavedDatabase,
};

pub(super) fn export(store: &Store, saved: &SavedDatabase, path: &Path) -> Result<()> {
    let application = saved.application.clone().unwrap_or_default();
    let steps = restore_script::steps(store, saved, &application, Scope::ALL)?;
    let write = |mut out: BufWriter<File>| {
        writeln!(out, "SET client_encoding = {};\n{OWN_SETTINGS}", saved.properties.encoding())?;
        // The machine that loads the script may lack the locale, and need it only for money.
        if let Some(locale) = &saved.monetary_locale {
            let set = format!(
                "BEGIN SET lc_monetary = {}; \
                 EXCEPTION WHEN invalid_parameter_value THEN RAISE WARNING '%', SQLERRM; END",
                literal(locale)
            );
            writeln!(out, "DO {};", literal(&set))?;
        }
        for step in &steps {
            match step {
                Step::Sql(sql) => out.write_all(sql)?,
                Step::Copy { statement, rows } => {
                    writeln!(out, "{statement};")?;
                    io::copy(&mut ContentReader::new(store, *rows), &mut out)?;
                    writeln!(out, "\\.\n")?;
                }
                Step::LargeObjects(calls) => {
                    writeln!(out, "BEGIN;")?;
                    io::copy(&mut ContentReader::new(store, *calls), &mut out)?;
                    writeln!(out, "COMMIT;")?;
                }
            }
        }
        out.into_inner()?.sync_all()
    };
    File::create_new(path).map(BufWriter::new).and_then(write).context("write", path)
}
