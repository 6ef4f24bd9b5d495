//! A directory with so many entries that its tree is never decoded whole.

use libtest_mimic::Trial;

use crate::support::{User, World};

pub(super) fn tests() -> Vec<Trial> {
    tests![it_is_compared_rolled_back_and_merged]
}

fn it_is_compared_rolled_back_and_merged() {
    let world = World::new(User::Ordinary, None);
    world.sh("mkdir w; seq -f w/%.0f 10100 | xargs touch; retake plan new --strategy filesystem_copy --name p");
    world.sh("cd $(retake plan path p)/w; echo ours | tee 0 1 5000 z; rm 9999; ln -f 2 3");
    assert_eq!(
        world.diff(),
        [
            "added w/0",
            "modified w/1",
            "modified w/2",
            "modified w/3",
            "modified w/5000",
            "deleted w/9999",
            "added w/z"
        ]
    );
    world.plan("rollback", "base -- w/5000 w/z");
    world.sh("echo theirs | tee w/7 w/y; rm w/8");
    world.plan("apply", "");
    assert_eq!(world.sh("grep -r . w | sort | xargs"), "w/0:ours w/1:ours w/7:theirs w/y:theirs");
    assert_eq!(
        world.sh("ls w | wc -l; stat -c %h w/2; ls w | grep -cx -e 8 -e 9999 || true"),
        "10100\n2\n0"
    );
}
