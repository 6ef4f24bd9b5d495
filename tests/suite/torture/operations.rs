//! The operations that are tortured. The scripts have the functions of the scene.

pub(super) struct Operation {
    pub(super) name: &'static str,
    pub(super) set_up: &'static str,
    pub(super) command: &'static str,
    /// Leads from the new state back to the old.
    pub(super) again: &'static str,
    /// Where the user goes on editing.
    pub(super) side: &'static str,
    /// Whether it changes only the store.
    pub(super) keeps_state: bool,
    /// Whether it is also tried in the larger scenes.
    pub(super) is_for_all: bool,
}

const USUAL: Operation = Operation {
    name: "",
    set_up: "retake plan new $RESOURCES --name p; work sandbox",
    command: "",
    again: "fork",
    side: "original",
    keeps_state: false,
    is_for_all: true,
};

pub(super) const OPERATIONS: &[Operation] = &[
    Operation {
        name: "create",
        set_up: "",
        command: "exec retake plan new $RESOURCES --name p",
        again: "retake plan purge p --yes",
        ..USUAL
    },
    Operation {
        name: "checkpoint",
        command: "exec retake plan checkpoint p",
        again: "retake verify; noise",
        side: "sandbox",
        keeps_state: true,
        ..USUAL
    },
    Operation {
        name: "rollback",
        set_up: "retake plan new $RESOURCES --name p; work sandbox; retake plan checkpoint p -m worked",
        command: "exec retake plan rollback p base",
        again: "retake plan rollback p worked",
        side: "sandbox",
        ..USUAL
    },
    Operation {
        name: "apply",
        command: "exec retake plan apply p",
        again: "retake plan revert p; fork",
        ..USUAL
    },
    Operation {
        name: "revert",
        set_up: "retake plan new $RESOURCES --name p; work sandbox; retake plan apply p",
        command: "exec retake plan revert p",
        again: "fork; retake plan apply p",
        ..USUAL
    },
    Operation {
        name: "revert_steps",
        set_up: "retake plan new $RESOURCES --name p; work sandbox; retake plan checkpoint p -m worked",
        command: "exec retake plan revert p base..worked",
        again: "retake plan rollback p worked",
        side: "sandbox",
        is_for_all: false,
        ..USUAL
    },
    Operation { name: "discard", command: "exec retake plan discard p", ..USUAL },
    Operation {
        name: "gc",
        set_up: "retake plan new $RESOURCES --name p; work sandbox; litter",
        command: "RETAKE_RETENTION_CHECKPOINTS=1 exec retake gc",
        again: "retake verify; litter",
        keeps_state: true,
        ..USUAL
    },
    #[cfg(feature = "remote")]
    Operation {
        name: "push",
        command: "exec retake plan push p $REMOTE",
        again: "retake remote verify $REMOTE; noise",
        side: "sandbox",
        keeps_state: true,
        ..USUAL
    },
    #[cfg(feature = "remote")]
    Operation {
        name: "pull",
        set_up: "retake plan new $RESOURCES --name p; work sandbox; retake plan push p $REMOTE
                 retake plan purge p --yes; retake gc",
        command: "exec retake plan pull p $REMOTE $(places)",
        again: "retake plan purge p --yes; retake gc",
        ..USUAL
    },
    Operation {
        name: "apply_into",
        set_up: "retake plan new $RESOURCES --name p; retake plan path p project > $ROOT/parent
                 retake plan fork p --name sub; work forked",
        command: "exec retake plan apply sub --into p",
        again: "retake plan purge sub --yes; retake plan rollback p base; retake plan fork p --name sub; work forked",
        side: "parent",
        ..USUAL
    },
    Operation {
        name: "update",
        set_up: "retake plan new $RESOURCES --name p; retake plan checkpoint p -m before; work original",
        command: "exec retake plan update p",
        again: "retake plan rollback p before",
        side: "sandbox",
        is_for_all: false,
        ..USUAL
    },
    Operation {
        name: "discard_in_place",
        set_up: "retake plan new $RESOURCES --name p --in-place; work original",
        command: "exec retake plan discard p --yes",
        again: "retake plan purge p --yes; retake plan new $RESOURCES --name p --in-place; work original",
        is_for_all: false,
        ..USUAL
    },
    Operation {
        name: "apply_and_commit",
        command: "exec retake plan apply p --commit rest",
        again: "retake plan revert p; fork",
        is_for_all: false,
        ..USUAL
    },
    Operation {
        name: "apply_a_worktree",
        set_up: "retake plan new $RESOURCES --name p --strategy git_worktree; work sandbox",
        command: "exec retake plan apply p",
        again: "retake plan revert p; fork",
        is_for_all: false,
        ..USUAL
    },
];
