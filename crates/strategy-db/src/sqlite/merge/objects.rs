//! Choosing which side's version of each table, index, view and trigger a merge keeps.

use std::collections::{BTreeMap, BTreeSet};

use retake_sandbox_core::Prefer;

use super::{Edits, Merger, Schemas};
use crate::sqlite::{
    error::SqliteResult,
    schema::{Kind, Object, ObjectKey, Schema},
};

impl Merger<'_> {
    /// Returns the objects to take whole from the incoming side, and leaves in `edits` only the
    /// tables to merge by row.
    pub(super) fn choose_objects(
        &mut self,
        schemas: &Schemas,
        edits: &mut Edits,
    ) -> SqliteResult<BTreeSet<ObjectKey>> {
        let Schemas { base, present, incoming } = schemas;
        let mut taken = BTreeSet::new();
        for (unit, members) in units(schemas) {
            let changed: Vec<&ObjectKey> = members
                .iter()
                .copied()
                .filter(|key| is_redefined(key, base, incoming) || edits.contains_key(key))
                .collect();
            let merges_by_row = members.len() == 1
                && edits.contains_key(unit)
                && !is_redefined(unit, base, present);
            if changed.is_empty() || merges_by_row {
                continue;
            }
            edits.retain(|key, _| !members.contains(key));
            if self.same(&members, base, present)? {
                taken.extend(changed.into_iter().cloned());
                continue;
            }
            let Some(object) =
                [present, incoming, base].into_iter().find_map(|schema| schema.objects.get(unit))
            else {
                continue;
            };
            if self.same(&members, present, incoming)? {
                continue;
            }
            let winner = self.winner(&object.name);
            match winner {
                Some(Prefer::Sandbox) => taken.extend(members.into_iter().cloned()),
                Some(Prefer::Original) => {}
                None => self.conflict(&object.name, conflict_reason(schemas, unit, object)),
            }
            if object.kind == Kind::Virtual && winner.is_some() {
                self.notes.push(format!(
                    "The virtual table {} is one side's alone. If it is an index, rebuild it.",
                    object.name
                ));
            }
        }
        Ok(taken)
    }
}

/// Groups the objects that must come from the same side. A virtual table and its shadow tables are
/// one unit, under the virtual table's key. Any other object is a unit by itself.
fn units(schemas: &Schemas) -> BTreeMap<&ObjectKey, BTreeSet<&ObjectKey>> {
    let versions = [&schemas.base, &schemas.present, &schemas.incoming];
    let mut units: BTreeMap<&ObjectKey, BTreeSet<&ObjectKey>> = BTreeMap::new();
    for key in versions.into_iter().flat_map(|schema| schema.objects.keys()) {
        let owner = versions.into_iter().find_map(|schema| schema.owner(key));
        units.entry(owner.unwrap_or(key)).or_default().insert(key);
    }
    units
}

fn is_redefined(key: &ObjectKey, base: &Schema, side: &Schema) -> bool {
    base.objects.get(key) != side.objects.get(key)
}

/// Why an object that both sides changed cannot be merged.
fn conflict_reason(schemas: &Schemas, key: &ObjectKey, object: &Object) -> &'static str {
    let Schemas { base, present, incoming } = schemas;
    if object.kind == Kind::Virtual {
        "both sides changed this virtual table, which cannot be merged by row"
    } else if is_redefined(key, base, present) && is_redefined(key, base, incoming) {
        "both sides changed its definition"
    } else {
        "one side changed its definition or dropped it, and the other changed its rows"
    }
}
