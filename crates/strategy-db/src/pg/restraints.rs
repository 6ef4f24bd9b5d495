//! Keeping triggers, rules and cascades still while rows are rewritten, with no more than an
//! owner's rights. All is put back before the transaction commits, so nobody else sees it.
//!
//! A cascade would destroy other writers' rows, and only a superuser can switch one off. So a
//! foreign key that is in the way is dropped and added again, which also checks the result. So is
//! any constraint that is NOT VALID, since rows may break it which must be written again. Forced
//! row security is lifted, and an owner that has revoked its own right to write gets that back.

use postgres::Client;
use serde::Deserialize;

use super::server::{Attempt, Fault, select_json};

/// What to do about a row that lacks the parent which a valid foreign key promises. It was written
/// while the key's triggers were off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Orphans {
    Refuse,
    /// This takes the routines of `queries/loading.sql`.
    Accept,
}

pub(super) struct Restraints {
    orphans: Orphans,
    /// The tables to write, by their places in the list given, parents first.
    pub(super) order: Vec<usize>,
    written: Vec<String>,
    keys: Vec<Constraint>,
    switches: Vec<Switch>,
    /// These are set aside before the locks are taken, and put back last.
    outer_switches: Vec<Switch>,
}

#[derive(Deserialize)]
struct Constraint {
    table: String,
    parent: String,
    /// Those two, with their partitions.
    children: Vec<String>,
    parents: Vec<String>,
    drop: String,
    add: String,
    comment: String,
    /// For one that is marked NOT VALID, how to check it all the same.
    trial: Option<String>,
}

/// Something that is set aside while the rows are written, such as a trigger.
#[derive(Deserialize)]
struct Switch {
    off: String,
    on: String,
}

const CONSTRAINTS: &str = "
    SELECT json_agg(json_build_object(
        'table', conrelid::regclass, 'parent', coalesce(nullif(confrelid, 0), conrelid)::regclass,
        'children', ARRAY(SELECT relid FROM pg_partition_tree(conrelid) UNION SELECT conrelid::regclass),
        'parents', ARRAY(SELECT relid FROM pg_partition_tree(nullif(confrelid, 0)) UNION SELECT confrelid::regclass WHERE contype = 'f'),
        'drop', format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
        'add', format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)),
        'comment', format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, obj_description(oid, 'pg_constraint')),
        'trial', CASE WHEN NOT convalidated THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I', conrelid::regclass, conname) END
    ))::text FROM pg_constraint c
    WHERE (contype = 'f' OR (contype IN ('c', 'n') AND conrelid <> 0 AND NOT convalidated)) AND conparentid = 0 AND coninhcount = 0
    AND to_jsonb(c)->>'conenforced' IS DISTINCT FROM 'false'";

/// `$1` are the tables to write, and `$2` those with the tables of the keys that are dropped.
const SWITCHES: &str = "
    SELECT json_agg(json_build_object('off', off, 'on', back))::text FROM (
        SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', relation::regclass, kind, name),
            format('ALTER TABLE ONLY %s ENABLE %s %s %I', relation::regclass,
                CASE mode WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, kind, name)
        FROM (
            SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal OR tgconstraint = 0
            UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite
        ) found (relation, kind, name, mode) WHERE mode <> 'D' AND relation::regclass::text = ANY ($1)
        UNION ALL
        SELECT format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', oid::regclass),
            format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY', oid::regclass)
        FROM pg_class WHERE relforcerowsecurity AND oid::regclass::text = ANY ($2) AND row_security_active(oid)
    ) switches (off, back)";

/// Event triggers would take the statements that set things aside for changes of schema, and a
/// lock takes the right to write.
const OUTER_SWITCHES: &str = "
    SELECT json_agg(json_build_object('off', off, 'on', back))::text FROM (
        SELECT format('ALTER EVENT TRIGGER %I DISABLE', evtname),
            format('ALTER EVENT TRIGGER %I ENABLE %s', evtname, CASE evtenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END)
        FROM pg_event_trigger WHERE evtenabled <> 'D' AND pg_has_role(evtowner, 'USAGE')
        UNION ALL
        SELECT format('GRANT %s ON %s TO %s', privilege, oid::regclass, relowner::regrole),
            format('REVOKE %s ON %s FROM %s', privilege, oid::regclass, relowner::regrole)
        FROM pg_class, unnest(ARRAY['INSERT', 'DELETE', 'REFERENCES']) privilege
        WHERE relacl NOTNULL AND oid::regclass::text = ANY ($1) AND pg_has_role(relowner, 'USAGE')
        AND NOT has_table_privilege(oid, privilege)
    ) switches (off, back)";

impl Restraints {
    /// Those that bear on `tables`, each given with whether it loses rows.
    pub(super) fn find(
        client: &mut Client,
        tables: Vec<(&str, bool)>,
        orphans: Orphans,
    ) -> Attempt<Self> {
        let written: Vec<String> = tables.iter().map(|(name, _)| (*name).to_owned()).collect();
        let mut keys: Vec<Constraint> =
            select_json::<Option<_>>(client, CONSTRAINTS, &[])?.unwrap_or_default();
        let needs = |key: &Constraint, child: usize, parent: usize| {
            child != parent
                && key.children.contains(&written[child])
                && key.parents.contains(&written[parent])
        };
        let (mut order, mut left): (Vec<usize>, Vec<usize>) =
            (Vec::new(), (0..written.len()).collect());
        while !left.is_empty() {
            let is_free = |child: &usize| {
                !keys.iter().any(|key| {
                    key.children.contains(&written[*child])
                        && left.iter().any(|parent| needs(key, *child, *parent))
                })
            };
            order.push(left.remove(left.iter().position(is_free).unwrap_or(0)));
        }
        keys.retain(|key| {
            let closes_a_cycle = || {
                order.iter().enumerate().any(|(place, child)| {
                    order[place..].iter().any(|parent| needs(key, *child, *parent))
                })
            };
            tables.iter().any(|(name, loses_rows)| {
                *loses_rows && key.parents.iter().any(|parent| parent == name)
            }) || closes_a_cycle()
                || ((key.trial.is_some() || orphans == Orphans::Accept)
                    && key.children.iter().any(|child| written.contains(child)))
        });
        let of_keys = keys.iter().flat_map(|key| key.children.iter().chain(&key.parents));
        let touched: Vec<&String> = written.iter().chain(of_keys).collect();
        let switches = select_json::<Option<_>>(client, SWITCHES, &[&written, &touched])?;
        let outer_switches = select_json::<Option<_>>(client, OUTER_SWITCHES, &[&touched])?;
        Ok(Self {
            orphans,
            order,
            written,
            keys,
            switches: switches.unwrap_or_default(),
            outer_switches: outer_switches.unwrap_or_default(),
        })
    }

    /// The tables of the foreign keys that are dropped.
    pub(super) fn tables(&self) -> Vec<String> {
        self.keys.iter().flat_map(|key| [key.table.clone(), key.parent.clone()]).collect()
    }

    /// Those tables, with their partitions.
    pub(super) fn related_tables(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().flat_map(|key| key.children.iter().chain(&key.parents))
    }

    /// Takes the strongest locks first, since raising one later invites a deadlock.
    pub(super) fn lock(&self, client: &mut Client) -> Attempt<()> {
        self.outer_switches.iter().try_for_each(|switch| client.batch_execute(&switch.off))?;
        let written: Vec<String> = self.written.iter().map(|name| format!("ONLY {name}")).collect();
        for (tables, mode) in
            [(self.tables(), "ACCESS EXCLUSIVE"), (written, "SHARE ROW EXCLUSIVE")]
        {
            if !tables.is_empty() {
                client.batch_execute(&format!("LOCK {} IN {mode} MODE", tables.join(", ")))?;
            }
        }
        Ok(())
    }

    /// Puts back what [`lock`](Self::lock) has set aside. The locks last until the commit.
    pub(super) fn finish(&self, client: &mut Client) -> Attempt<()> {
        Ok(self
            .outer_switches
            .iter()
            .rev()
            .try_for_each(|switch| client.batch_execute(&switch.on))?)
    }

    /// Returns the checks that hold now, and that adding the keys again will not repeat. They
    /// matter only if the rows of two sides meet.
    pub(super) fn lift(&self, client: &mut Client, is_merge: bool) -> Attempt<Vec<&str>> {
        self.switches.iter().try_for_each(|switch| client.batch_execute(&switch.off))?;
        let mut trials = Vec::new();
        if is_merge {
            for trial in self.keys.iter().filter_map(|key| key.trial.as_deref()) {
                match try_out(client, trial) {
                    Ok(()) => trials.push(trial),
                    Err(fault) if is_about_rows(&fault) => {}
                    Err(fault) => return Err(fault),
                }
            }
        }
        self.keys.iter().try_for_each(|key| client.batch_execute(&key.drop))?;
        Ok(trials)
    }

    pub(super) fn restore(&self, client: &mut Client, trials: &[&str]) -> Attempt<()> {
        for key in &self.keys {
            if self.orphans == Orphans::Accept && key.trial.is_none() {
                client.execute("CALL pg_temp.retake_add($1)", &[&key.add])?;
            } else {
                client.batch_execute(&key.add)?;
            }
            client.batch_execute(&key.comment)?;
        }
        trials.iter().try_for_each(|trial| try_out(client, trial))?;
        Ok(self.switches.iter().try_for_each(|switch| client.batch_execute(&switch.on))?)
    }
}

/// Whether a constraint refused a row, or its expression failed on one.
pub(super) fn is_about_rows(fault: &Fault) -> bool {
    let Fault::Server(cause) = fault else { return false };
    let class = cause.code().and_then(|code| code.code().get(..2));
    // Cardinality, data, integrity, routines, names that a function uses, and PL/pgSQL's RAISE.
    matches!(class, Some("21" | "22" | "23" | "2F" | "38" | "39" | "42" | "P0"))
}

/// Runs a statement and takes it back.
pub(super) fn try_out(client: &mut Client, sql: &str) -> Attempt<()> {
    client.batch_execute("SAVEPOINT retake_trial")?;
    let outcome = client.batch_execute(sql);
    client.batch_execute("ROLLBACK TO retake_trial; RELEASE retake_trial")?;
    Ok(outcome?)
}
