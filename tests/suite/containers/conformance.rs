//! What every resource type does, isolated and in place. The oracle is a listing from inside.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{changes, test, text, word};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Container,
    LargeContainer,
    Volume,
    Devcontainer,
}

#[derive(Clone, Copy)]
struct Subject {
    kind: Kind,
    in_place: bool,
}

/// Hard links are found by their inodes, since fuse-overlayfs miscounts them.
const LISTING: &str = r"
    find . | sort | xargs stat -c '%N %F %a %u:%g'
    for file in $(find . -type f -size +0 | sort); do md5sum $file; find . -inum $(stat -c %i $file) | sort; done";
const SETUP: &str = "mkdir -p d/e empty many; echo one > f; seq 9 > d/e/lines; echo x > a; ln -f a b; ln -s ./d//e/ link; cd many; seq 30 | xargs touch";
const WORK: &str = r"
    rm -r f d empty b many/[12]*; mkdir f; echo inner > f/g; echo file > d; chown 7:8 a; chmod 4750 a; ln -sfn /nowhere link
    printf odd > $(printf 'n\376'); head -c 600000 /dev/urandom > big; ln big f/twin; mkdir -p $(printf 'long%.0s' $(seq 40))/deep; chown 9 .";

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for (kind, in_place) in
        [Kind::Container, Kind::LargeContainer, Kind::Volume, Kind::Devcontainer]
            .into_iter()
            .flat_map(|kind| [(kind, false), (kind, true)])
    {
        let name = format!("containers::{kind:?}{}", if in_place { "_in_place" } else { "" })
            .to_lowercase();
        let subject = Subject { kind, in_place };
        tests.push(test(
            &format!("{name}::every_kind_of_entry_rolls_back_and_applies"),
            move || every_kind_of_entry_rolls_back_and_applies(subject),
        ));
        if matches!(kind, Kind::Container | Kind::Volume) {
            tests.push(test(
                &format!("{name}::a_discarded_plan_can_be_exported_and_forked"),
                move || a_discarded_plan_can_be_exported_and_forked(subject),
            ));
        }
    }
    tests
}

impl Subject {
    /// The original is `$N-it`.
    fn testbed(self) -> Testbed {
        let (make, resource) = match self.kind {
            Kind::Container => ("$RUN --name $N-it $IMAGE", "container:$N-it"),
            Kind::LargeContainer => ("$RUN --name $N-it $IMAGE-large", "container:$N-it"),
            Kind::Volume => ("docker volume create $N-it", "volume:$N-it"),
            Kind::Devcontainer => (
                "echo {} > .devcontainer.json; $RUN --name $N-it -l devcontainer.local_folder=$PWD -v $PWD:/work $IMAGE",
                "devcontainer:.",
            ),
        };
        let testbed = Testbed::new(make);
        self.run(&testbed, "$N-it", SETUP);
        testbed.sh(&format!(
            "retake plan new {resource} --name p {}",
            if self.in_place { "--in-place" } else { "" }
        ));
        testbed
    }

    /// Runs a script in a volume, or in a container's own directory and then in its volume.
    fn run(self, testbed: &Testbed, name: &str, script: &str) -> String {
        match self.kind {
            Kind::Volume => testbed.sh(&format!(
                "docker run --rm --network none -v {name}:/v -w /v $IMAGE sh -ec {}",
                word(script)
            )),
            _ => testbed
                .within(name, &format!("for top in /etc/conf.d /data; do cd $top; {script}; done")),
        }
    }

    fn inside(self, testbed: &Testbed, script: &str) -> String {
        self.run(testbed, &text(&testbed.plan("show", "")["sandboxes"][0]["location"]), script)
    }
}

fn every_kind_of_entry_rolls_back_and_applies(subject: Subject) {
    let testbed = subject.testbed();
    let (plan, base) = (testbed.plan("show", ""), subject.run(&testbed, "$N-it", LISTING));
    assert_eq!((subject.inside(&testbed, LISTING), testbed.diff()), (base.clone(), Vec::new()));
    let worked = subject.inside(&testbed, &format!("{WORK}; {LISTING}"));
    assert_eq!(
        subject.run(&testbed, "$N-it", LISTING),
        *if subject.in_place { &worked } else { &base }
    );
    let saved = text(&testbed.plan("rollback", "base")["saved_checkpoint_id"]);
    assert_eq!(subject.inside(&testbed, LISTING), base);
    testbed.plan("rollback", &saved);
    assert_eq!(subject.inside(&testbed, LISTING), worked);
    testbed.run("retake plan diff p").says("+inner").says("mode 644 -> 4750, owner 0:0 -> 7:8");

    testbed.plan("apply", "");
    assert_eq!(subject.run(&testbed, "$N-it", LISTING), worked);
    testbed.plan("revert", "");
    assert_eq!(subject.run(&testbed, "$N-it", LISTING), base);
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_discarded_plan_can_be_exported_and_forked(subject: Subject) {
    let (testbed, prefix) =
        (subject.testbed(), if matches!(subject.kind, Kind::Volume) { "" } else { "data/" });
    subject.inside(&testbed, "echo two > f");
    assert!(
        changes(&testbed.plan("rollback", "base --dry-run"))
            .contains(&format!("modified {prefix}f"))
    );
    let (plan, saved) =
        (testbed.plan("show", ""), text(&testbed.plan("discard", "")["saved_checkpoint_id"]));
    assert_eq!(testbed.leftovers(&plan), "");
    testbed.plan("export", &format!("{saved} $ROOT/out"));
    assert_eq!(testbed.sh(&format!("cat $ROOT/out/{prefix}f")), "two");
    testbed.plan("fork", &format!("{saved} --name p"));
    assert!(
        subject.inside(&testbed, "cat f").ends_with("two")
            && subject.run(&testbed, "$N-it", "cat f").ends_with("one")
    );
}
