//! The three-way merge of saved databases.

use retake_sandbox_core::{Conflict, Prefer, Result};
use retake_tree_store::{Batch, ContentWriter, Cut, Store, choose, tree::Content};

use super::{
    Postgres,
    compare::WHOLE,
    dump::default_privileges,
    server::Attempt,
    state::Saved,
    table::{Table, walk},
};
use crate::{
    copies::{Copies, KEPT_BOTH, REPLACED_ON_BOTH_SIDES},
    report::{NAMED_CONFLICTS, row_conflict},
    strategy::{Merge, Planned, Purpose, Site},
};

pub(super) fn plan(site: &Site, merge: &Merge) -> Attempt<Planned> {
    let store = &*site.store;
    if merge.base.content == merge.incoming.content {
        return Ok(Planned::new(merge.present, false));
    }
    let refuse = |reason| Ok(Planned::refused(merge, vec![site.conflict(WHOLE, reason)]));
    let (base, present, incoming) = match (
        Saved::load(store, merge.base)?,
        Saved::load(store, merge.present)?,
        Saved::load(store, merge.incoming)?,
    ) {
        (Some(base), Some(present), Some(incoming)) => (base, present, incoming),
        (None, None, _) => return Ok(Planned::new(merge.incoming, true)),
        (.., None) => {
            return refuse("it did not exist then, and retake drops no database of yours");
        }
        _ => return refuse("one side changed it, and the other dropped it"),
    };
    let mut merger = Merger { site, merge, batch: &store.batch()?, planned: Planned::default() };
    let mut merged = present.clone();
    if base.is_defined_like(store, &incoming)? {
        merger.tables(&base, &mut merged, &incoming)?;
    } else {
        let (base, incoming) = with_new_defaults(store, &base, &present, &incoming)?;
        if !present.holds_the_same(store, &incoming)? && merger.may_swap(&base, &present)? {
            merged =
                Saved { identity: present.identity.with_locale_of(&incoming.identity), ..incoming };
            // A state that does not know their properties must not take those away.
            if merged.large_objects == present.large_objects {
                merged.large_object_properties =
                    merged.large_object_properties.or(present.large_object_properties);
            }
            merger.planned.whole = true;
        }
    }
    for (name, sequence) in &mut merged.sequences {
        let [base, present, incoming] =
            [&base, &present, &incoming].map(|saved| saved.sequences.get(name));
        if let (Some(present), Some(incoming)) = (present, incoming) {
            // A value that either side has handed out is never handed out again.
            let chosen = base
                .and_then(|base| choose(base.position, present.position, incoming.position, None));
            sequence.position = chosen.unwrap_or(present.further(incoming.position));
        }
    }
    let Merger { batch, mut planned, .. } = merger;
    planned.to =
        if planned.conflicts.is_empty() { merged.store(batch)? } else { merge.present.clone() };
    Ok(planned)
}

/// `base` and `incoming`, with the default privileges that only `present` has. A sandbox lacks
/// those that its role could not set, which must neither be a conflict nor be lost.
fn with_new_defaults(
    store: &Store,
    base: &Saved,
    present: &Saved,
    incoming: &Saved,
) -> Result<(Saved, Saved)> {
    let in_present = present.definition_text(store)?;
    let in_others = base.definition_text(store)? + &incoming.definition_text(store)?;
    let known = default_privileges(&in_others);
    let mut added = default_privileges(&in_present);
    added.retain(|header, _| !known.contains_key(header));
    let added: String = added.into_values().collect();
    let extend = |saved: &Saved| -> Result<Saved> {
        let mut extended = saved.clone();
        if !added.is_empty() {
            let batch = store.batch()?;
            let after = [&store.read(saved.definition[1])?, added.as_bytes()].concat();
            extended.definition[1] = batch.put_bytes(&after)?;
            extended.store(&batch)?;
        }
        Ok(extended)
    };
    Ok((extend(base)?, extend(incoming)?))
}

struct Merger<'a> {
    site: &'a Site,
    merge: &'a Merge<'a>,
    batch: &'a Batch<'a>,
    planned: Planned,
}

impl Merger<'_> {
    /// A change of schema takes the whole database with it, so the present must be the base.
    fn may_swap(&mut self, base: &Saved, present: &Saved) -> Attempt<bool> {
        if present.holds_the_same(&self.site.store, base)? {
            return Ok(true);
        }
        let name = &self.site.record.resource.name;
        match self.merge.prefer {
            Some(Prefer::Sandbox) => self.planned.notes.push(format!(
                "The schema changed, so all of `{name}` is replaced, \
                 and others' changes to it with that."
            )),
            Some(Prefer::Original) => self.planned.notes.push(format!(
                "The schema changed, so `{name}` is left as it is, \
                 with none of the plan's changes."
            )),
            None => {
                let reason = "it changed meanwhile, and the other side's change of schema \
                              would replace the whole database";
                let report = self.site.report(&Postgres, [self.merge.base, self.merge.present])?;
                let tables =
                    report.0.keys().map(String::as_str).chain(report.0.is_empty().then_some(WHOLE));
                self.planned
                    .conflicts
                    .extend(tables.map(|table| Conflict::new(name, table, reason)));
            }
        }
        Ok(self.merge.prefer == Some(Prefer::Sandbox))
    }

    fn tables(&mut self, base: &Saved, merged: &mut Saved, incoming: &Saved) -> Attempt<()> {
        for ((name, base), incoming) in base
            .tables
            .iter()
            .zip(incoming.tables.values())
            .filter(|((_, base), incoming)| base != incoming)
        {
            match merged.tables.get_mut(name).filter(|present| present.0 == base.0) {
                Some(present) if present.1 == base.1 => present.1 = incoming.1,
                Some(present) if present.1 == incoming.1 => {}
                Some(present) => present.1 = self.rows([base, present, incoming])?,
                None if self.merge.prefer == Some(Prefer::Original) => {}
                None => self.conflict(
                    &base.0,
                    "one side changed its definition or dropped it, and the other changed its rows"
                        .into(),
                ),
            }
        }
        Ok(())
    }

    fn conflict(&mut self, table: &Table, reason: String) {
        self.planned.conflicts.push(self.site.conflict(&table.shown, reason));
    }

    fn rows(&mut self, versions: [&(Table, Content); 3]) -> Attempt<Content> {
        let (table, Merge { prefer, purpose, .. }) = (&versions[0].0, *self.merge);
        let mut writer = ContentWriter::new(self.batch, Cut::Content);
        let (mut clashes, mut shared_removal, mut additions) = (0, false, [false; 2]);
        walk(self.batch.store(), versions, |found @ [base, present, incoming]| {
            let line = found.iter().map(|found| &found.line).max().unwrap_or(&base.line);
            if table.key_length == 0 {
                let copies = Copies {
                    base: base.copies,
                    present: present.copies,
                    incoming: incoming.copies,
                };
                shared_removal |= copies.removed_on_both_sides();
                additions = [
                    additions[0] || copies.present > copies.base,
                    additions[1] || copies.incoming > copies.base,
                ];
                return Ok((0..copies.merged(purpose)).try_for_each(|_| writer.write(line))?);
            }
            let chosen = choose(&base.line, &present.line, &incoming.line, prefer);
            clashes += usize::from(chosen.is_none());
            if chosen.is_none() && clashes <= NAMED_CONFLICTS {
                self.conflict(
                    table,
                    row_conflict(
                        &table.describe(line, table.key_length),
                        found.each_ref().map(|found| found.copies > 0),
                    ),
                );
            }
            Ok(writer.write(chosen.unwrap_or(&present.line))?)
        })?;
        if clashes > NAMED_CONFLICTS {
            self.conflict(table, format!("{} more rows conflict", clashes - NAMED_CONFLICTS));
        }
        if shared_removal && additions == [true; 2] && purpose != Purpose::Undo {
            match prefer {
                None => self.conflict(table, REPLACED_ON_BOTH_SIDES.into()),
                Some(_) => {
                    self.planned.notes.push(format!("The table {} {KEPT_BOTH}", table.shown))
                }
            }
        }
        Ok(writer.finish()?)
    }
}
