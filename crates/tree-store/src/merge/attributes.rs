//! Three-way merge of mode, owner, extended attributes and inode flags.

use retake_sandbox_core::Prefer;
use retake_store::tree::{Attributes, Xattr};

use super::three_way::ThreeWay;

/// The reason that is reported when [`merge`] finds a conflict.
pub(super) const CONFLICT: &str = "both sides changed its mode, owner or extended attributes";

/// The merged attributes, with the present modification time. `None` is a conflict.
pub(super) fn merge(sides: ThreeWay<&Attributes>, prefer: Option<Prefer>) -> Option<Attributes> {
    let added_flags = sides.incoming.flags & !sides.base.flags;
    Some(Attributes {
        mode: sides.map(|side| side.mode).choose(prefer)?,
        owner: merge_owner(sides, prefer)?,
        mtime: sides.present.mtime,
        xattrs: merge_xattrs(sides, prefer)?,
        flags: sides.present.flags | added_flags,
    })
}

fn merge_owner(sides: ThreeWay<&Attributes>, prefer: Option<Prefer>) -> Option<(u32, u32)> {
    let ThreeWay { base, present, incoming } = sides;
    if base.owner == present.owner {
        // Even if this user cannot set the incoming owner: the writer then reports the loss.
        Some(incoming.owner)
    } else if base.same_owner(incoming) {
        Some(present.owner)
    } else if base.same_owner(present) {
        Some(incoming.owner)
    } else {
        sides.map(|side| side.owner).choose(prefer)
    }
}

/// Each extended attribute is merged by itself.
fn merge_xattrs(sides: ThreeWay<&Attributes>, prefer: Option<Prefer>) -> Option<Vec<Xattr>> {
    let all = sides.present.xattrs.iter().chain(&sides.incoming.xattrs);
    let mut names: Vec<_> = all.map(|xattr| &xattr.name).collect();
    names.sort();
    names.dedup();
    let mut merged = Vec::new();
    for name in names {
        let versions = sides.map(|side| side.xattrs.iter().find(|xattr| xattr.name == *name));
        if let Some(xattr) = versions.choose(prefer)? {
            merged.push(xattr.clone());
        }
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_xattrs(xattrs: &[(&str, &str)]) -> Attributes {
        let xattr =
            |&(name, value): &(&str, &str)| Xattr { name: name.into(), value: value.into() };
        Attributes { xattrs: xattrs.iter().map(xattr).collect(), ..Attributes::default() }
    }

    #[test]
    fn extended_attributes_are_merged_one_by_one() {
        let sides = ThreeWay {
            base: &with_xattrs(&[("user.a", "1"), ("user.b", "1")]),
            present: &with_xattrs(&[("user.a", "2"), ("user.b", "1")]),
            incoming: &with_xattrs(&[("user.a", "1"), ("user.c", "1")]),
        };
        assert_eq!(merge(sides, None), Some(with_xattrs(&[("user.a", "2"), ("user.c", "1")])));
    }

    #[test]
    fn flags_are_added_but_never_removed() {
        let sides = ThreeWay { base: 0b001, present: 0b011, incoming: 0b100 };
        let sides = sides.map(|flags| Attributes { flags, ..Attributes::default() });
        assert_eq!(merge(sides.as_ref(), None).unwrap().flags, 0b111);
    }
}
