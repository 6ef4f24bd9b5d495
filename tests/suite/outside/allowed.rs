//! What retake says when writes outside the resources are real.

use libtest_mimic::Trial;

use crate::support::{User, World, require_mounts, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        links_that_lead_out_are_named,
        an_original_that_changed_meanwhile_is_named_and_can_be_had_back,
        an_untouched_original_is_not_named,
        ssh_accepts_its_system_wide_config_without_root,
    ]
}

fn links_that_lead_out_are_named() {
    let world = World::with(
        "mkdir ~/shared ~/also sub; ln -s ../shared data; ln -s ../also named; ln -s sub inner; ln -s /bin/sh python
         echo gitdir: ~/elsewhere.git > sub/.git",
    );
    world.transcript("links_out", &["retake run . ~/also --strategy snapshot --discard -- true"]);
}

fn an_original_that_changed_meanwhile_is_named_and_can_be_had_back() {
    let world = World::with("echo old > f; ln f ~/other-name");
    let reply =
        world.json("retake run --name p --discard --json -- sh -c 'echo new > ~/other-name'");
    let note = crate::support::text(&reply["notes"][0]);
    assert!(note.contains("changed while the command ran (f)"), "{note}");
    let way_back = note.split('`').nth(1).unwrap().replace("DIR", "~/out");
    assert_eq!(world.sh(&format!("{way_back} >&2; cat f ~/out/f")), "new\nold");
}

fn an_untouched_original_is_not_named() {
    let world = World::with("");
    world.require("confinement");
    world.configure_git();
    world.sh(
        "git init -q; touch f; git add f; git commit -qm first; echo edit > f; touch untracked",
    );
    let strategies = [
        "filesystem_copy",
        "overlay",
        #[cfg(feature = "git")]
        "git_worktree",
    ];
    for strategy in strategies {
        let reply = world.json(&format!(
            "retake run --strategy {strategy} --discard --json -- git commit -qam work"
        ));
        assert!(!reply["notes"].to_string().contains("The original"), "{strategy}: {reply}");
    }
}

fn ssh_accepts_its_system_wide_config_without_root() {
    require_program("ssh");
    require_mounts();
    let world = World::new(User::Ordinary, None);
    // ssh needs an account, and the machine's own config must stay as it is.
    let seen = world.sh_as_root(
        r#"mkdir -p ~/ssh/ssh_config.d; echo 'Include /etc/ssh/ssh_config.d/*.conf' > ~/ssh/ssh_config
           echo 'Port 4242' > ~/ssh/ssh_config.d/site.conf; id=$(stat -c %u .)
           echo "tester:x:$id:$id::$HOME:/bin/sh" > ~/passwd
           unshare -m sh -ec "mount --bind ~/ssh /etc/ssh; mount --bind ~/passwd /etc/passwd
               for outside in allow capture; do
                   setpriv --reuid $id --regid $id --clear-groups retake run --outside \$outside --discard -- ssh -G host | grep '^port '
               done""#,
    );
    assert_eq!(seen, "port 4242\nport 4242");
}
