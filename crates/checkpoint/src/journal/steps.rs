//! The steps of a journal entry, in the order in which they are written.

use crate::{
    catalog::JournalEntry,
    kinds::write_order,
    session::{Member, Session},
};

/// A member that takes part in an operation, and its staged transition.
pub(super) struct Step<'a> {
    pub(super) member: &'a Member,
    pub(super) staged: &'a serde_json::Value,
}

impl Session {
    /// The positions of the members, in the order in which they are written.
    pub(super) fn members_in_write_order(&self) -> Vec<usize> {
        write_order(
            self.members
                .iter()
                .map(|member| (&member.record.resource.resource_type, member.is_transaction())),
        )
    }

    /// Pairs the `steps` of a journal entry with their members.
    pub(super) fn in_write_order<'a>(
        &'a self,
        steps: &'a [Option<serde_json::Value>],
    ) -> Vec<Step<'a>> {
        let mut ordered = Vec::new();
        for index in self.members_in_write_order() {
            if let Some(Some(staged)) = steps.get(index) {
                ordered.push(Step { member: &self.members[index], staged });
            }
        }
        ordered
    }

    /// The steps that commit a database transaction. The first of them decides the operation.
    pub(super) fn transaction_steps<'a>(&'a self, entry: &'a JournalEntry) -> Vec<Step<'a>> {
        let mut steps = self.in_write_order(&entry.steps);
        steps.retain(|step| step.member.is_transaction());
        steps
    }
}
