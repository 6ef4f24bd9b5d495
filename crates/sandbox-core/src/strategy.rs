//! The strategies by which a sandbox can be made.

use crate::named::named;

named! {
    /// How a sandbox is made. [`SUPPORT_TABLE`](crate::SUPPORT_TABLE) says which
    /// resource types each strategy serves.
    SandboxStrategy, "strategy", {
        /// A clone made with the filesystem's own reflinks, and never a plain copy.
        CopyOnWrite = "copy_on_write",
        /// A full copy. Works on any writable filesystem.
        FilesystemCopy = "filesystem_copy",
        /// A linked git worktree that starts as the checkout stands.
        GitWorktree = "git_worktree",
        /// An overlayfs upper layer over the original.
        Overlay = "overlay",
        /// An open database transaction, whose checkpoints are savepoints.
        TransactionRollback = "transaction_rollback",
        /// Built from a point-in-time snapshot. In place, nothing is built: work
        /// happens on the original and the snapshots take it back.
        Snapshot = "snapshot",
        /// A dev container's clone together with a sandbox of its workspace.
        ContainerSnapshot = "container_snapshot",
        /// The original, unprotected. Never chosen automatically.
        None = "none",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ResourceType;

    #[test]
    fn every_name_survives_display_and_serde() {
        let custom = SandboxStrategy::Custom("zfs".into());
        for strategy in SandboxStrategy::ALL.iter().chain([&custom]) {
            let json = serde_json::to_string(strategy).unwrap();
            assert_eq!(json, format!("\"{strategy}\""));
            assert_eq!(&serde_json::from_str::<SandboxStrategy>(&json).unwrap(), strategy);
        }
    }

    #[test]
    fn input_may_differ_in_case_and_dashes() {
        let strategy: SandboxStrategy = "Filesystem-COPY".parse().unwrap();
        assert_eq!(strategy, SandboxStrategy::FilesystemCopy);
        let resource_type: ResourceType = "GIT_checkout".parse().unwrap();
        assert_eq!(resource_type, ResourceType::GitCheckout);
    }

    #[test]
    fn a_typo_is_answered_with_the_nearest_name() {
        let error = "overlai".parse::<SandboxStrategy>().unwrap_err();
        assert!(error.hint().starts_with("Did you mean `overlay`?"));
    }
}
