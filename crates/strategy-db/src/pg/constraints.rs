//! Suspending triggers, rules and cascades while rows are rewritten, with no more than an owner's
//! rights. All are put back before the transaction commits, so nobody else sees it.
//!
//! A cascade would destroy other writers' rows, and only a superuser can switch one off. So a
//! foreign key that is in the way is dropped and added again, which also checks the result. The
//! same goes for any constraint that is NOT VALID, since rows that must be written again may break
//! it. Forced row security is lifted, and an owner that has revoked its own right to write gets
//! that back.

use postgres::Client;
use serde::Deserialize;

use super::{
    error::{PgResult, is_about_rows},
    query::{select_json, try_out},
};

/// What to do about a row that lacks the parent which a valid foreign key promises. It was written
/// while the key's triggers were off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Orphans {
    Refuse,
    /// This takes the routines of `queries/loading.sql`.
    Accept,
}

/// A table whose rows are rewritten.
pub(super) struct WrittenTable<'a> {
    pub(super) name: &'a str,
    pub(super) loses_rows: bool,
}

/// All that is suspended while some tables are rewritten.
pub(super) struct SuspendedConstraints {
    orphans: Orphans,
    /// The order to insert rows in, parents first, as positions in the list of written tables.
    pub(super) order: Vec<usize>,
    written: Vec<String>,
    /// The constraints that are dropped and added again.
    constraints: Vec<Constraint>,
    /// Triggers, rules and forced row security.
    switches: Vec<Switch>,
    /// Event triggers and missing privileges. These are switched before the locks are taken, and
    /// put back last.
    outer_switches: Vec<Switch>,
}

/// A foreign key, or a constraint that is NOT VALID.
#[derive(Deserialize)]
struct Constraint {
    table: String,
    /// The table that a foreign key refers to. For any other constraint, `table` again.
    parent: String,
    /// `table` and its partitions.
    children: Vec<String>,
    /// The table that a foreign key refers to, and its partitions.
    parents: Vec<String>,
    /// The statements that drop it, add it, and give it its comment.
    drop: String,
    add: String,
    comment: String,
    /// For one that is marked NOT VALID, the statement that checks it all the same.
    #[serde(rename = "trial")]
    validate: Option<String>,
}

impl Constraint {
    /// Whether it makes rows of `child` refer to another table, `parent`.
    fn links(&self, child: &String, parent: &String) -> bool {
        child != parent && self.children.contains(child) && self.parents.contains(parent)
    }

    /// Whether it refers to a table that comes later in `order` than the one that it is on.
    fn points_forward(&self, tables: &[String], order: &[usize]) -> bool {
        order.iter().enumerate().any(|(place, child)| {
            order[place..].iter().any(|parent| self.links(&tables[*child], &tables[*parent]))
        })
    }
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

/// Event triggers would mistake the statements that suspend things for changes of schema, and
/// locking a table takes the right to write it.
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

impl SuspendedConstraints {
    /// Finds what is in the way of writing `tables`. It suspends nothing yet.
    pub(super) fn find(
        client: &mut Client,
        tables: &[WrittenTable],
        orphans: Orphans,
    ) -> PgResult<Self> {
        let written: Vec<String> = tables.iter().map(|table| table.name.to_owned()).collect();
        let mut constraints: Vec<Constraint> =
            select_json::<Option<_>>(client, CONSTRAINTS, &[])?.unwrap_or_default();
        let order = parents_first(&written, &constraints);
        constraints.retain(|constraint| {
            let parent_loses_rows = tables.iter().any(|table| {
                table.loses_rows && constraint.parents.iter().any(|parent| parent == table.name)
            });
            let may_refuse_saved_rows = (constraint.validate.is_some()
                || orphans == Orphans::Accept)
                && constraint.children.iter().any(|child| written.contains(child));
            parent_loses_rows
                || may_refuse_saved_rows
                || constraint.points_forward(&written, &order)
        });
        let related = constraints
            .iter()
            .flat_map(|constraint| constraint.children.iter().chain(&constraint.parents));
        let touched: Vec<&String> = written.iter().chain(related).collect();
        let switches = select_json::<Option<_>>(client, SWITCHES, &[&written, &touched])?;
        let outer_switches = select_json::<Option<_>>(client, OUTER_SWITCHES, &[&touched])?;
        Ok(Self {
            orphans,
            order,
            written,
            constraints,
            switches: switches.unwrap_or_default(),
            outer_switches: outer_switches.unwrap_or_default(),
        })
    }

    /// The tables of the constraints that are dropped.
    pub(super) fn tables(&self) -> Vec<String> {
        self.constraints
            .iter()
            .flat_map(|constraint| [constraint.table.clone(), constraint.parent.clone()])
            .collect()
    }

    /// The tables of the constraints that are dropped, with their partitions.
    pub(super) fn related_tables(&self) -> impl Iterator<Item = &String> {
        self.constraints
            .iter()
            .flat_map(|constraint| constraint.children.iter().chain(&constraint.parents))
    }

    /// Locks the tables, with the strongest locks first, since raising one later invites a
    /// deadlock.
    pub(super) fn lock(&self, client: &mut Client) -> PgResult<()> {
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
    pub(super) fn finish(&self, client: &mut Client) -> PgResult<()> {
        Ok(self
            .outer_switches
            .iter()
            .rev()
            .try_for_each(|switch| client.batch_execute(&switch.on))?)
    }

    /// Suspends the triggers and drops the constraints. For a rehearsal it returns the statements
    /// that validate those NOT VALID constraints which hold now: adding them again will not check
    /// them, and the rows of two sides may break them.
    pub(super) fn suspend(&self, client: &mut Client, is_rehearsal: bool) -> PgResult<Vec<&str>> {
        self.switches.iter().try_for_each(|switch| client.batch_execute(&switch.off))?;
        let mut validations = Vec::new();
        if is_rehearsal {
            for validation in
                self.constraints.iter().filter_map(|constraint| constraint.validate.as_deref())
            {
                match try_out(client, validation) {
                    Ok(()) => validations.push(validation),
                    Err(failure) if is_about_rows(&failure) => {}
                    Err(failure) => return Err(failure),
                }
            }
        }
        self.constraints
            .iter()
            .try_for_each(|constraint| client.batch_execute(&constraint.drop))?;
        Ok(validations)
    }

    /// Puts back what [`suspend`](Self::suspend) took away, and runs the `validations` that it
    /// returned.
    pub(super) fn resume(&self, client: &mut Client, validations: &[&str]) -> PgResult<()> {
        for constraint in &self.constraints {
            if self.orphans == Orphans::Accept && constraint.validate.is_none() {
                client.execute("CALL pg_temp.retake_add($1)", &[&constraint.add])?;
            } else {
                client.batch_execute(&constraint.add)?;
            }
            client.batch_execute(&constraint.comment)?;
        }
        validations.iter().try_for_each(|validation| try_out(client, validation))?;
        Ok(self.switches.iter().try_for_each(|switch| client.batch_execute(&switch.on))?)
    }
}

/// The positions of `tables`, each after those of the tables that it refers to. A cycle is broken
/// at the first table that is left.
fn parents_first(tables: &[String], constraints: &[Constraint]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut left: Vec<usize> = (0..tables.len()).collect();
    while !left.is_empty() {
        let waits_for_a_parent = |child: &String| {
            constraints.iter().any(|constraint| {
                constraint.children.contains(child)
                    && left.iter().any(|parent| constraint.links(child, &tables[*parent]))
            })
        };
        let next = left.iter().position(|child| !waits_for_a_parent(&tables[*child]));
        order.push(left.remove(next.unwrap_or(0)));
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn foreign_key(child: &str, parent: &str) -> Constraint {
        Constraint {
            table: child.to_owned(),
            parent: parent.to_owned(),
            children: vec![child.to_owned()],
            parents: vec![parent.to_owned()],
            drop: String::new(),
            add: String::new(),
            comment: String::new(),
            validate: None,
        }
    }

    #[test]
    fn parents_are_written_first() {
        let tables = ["items", "orders", "users"].map(String::from);
        let keys = [
            foreign_key("items", "orders"),
            foreign_key("orders", "users"),
            foreign_key("users", "users"),
        ];
        let order = parents_first(&tables, &keys);
        assert_eq!(order, [2, 1, 0]);
        assert!(!keys.iter().any(|key| key.points_forward(&tables, &order)));
    }

    #[test]
    fn one_key_of_a_cycle_points_forward() {
        let tables = ["a", "b"].map(String::from);
        let keys = [foreign_key("a", "b"), foreign_key("b", "a")];
        let order = parents_first(&tables, &keys);
        assert_eq!(order, [0, 1]);
        assert!(keys[0].points_forward(&tables, &order));
        assert!(!keys[1].points_forward(&tables, &order));
    }
}
