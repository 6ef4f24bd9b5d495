//! What is special about volumes.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{AFTER_WRITING, disk_usage, is_root, killed_at, require};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_user_is_paused_for_a_checkpoint_and_in_the_way_of_a_restore,
        a_volume_merges_like_a_directory,
        unchanged_content_is_stored_once,
        newlines_in_names_and_capabilities_come_back,
        a_volume_s_links_capabilities_and_zeros_come_back,
    ]
}

const USED: &str =
    "$RUN --name $N-user -v $N-it:/data $IMAGE; docker exec $N-user sh -c 'seq 9 > /data/f'";

fn a_user_is_paused_for_a_checkpoint_and_in_the_way_of_a_restore() {
    let testbed = Testbed::new(USED);
    let events = testbed.sh(
        "timeout 100 docker events --since $(date +%s) --filter container=$N-user --format '{{.Action}}' > events & listener=$!
         retake plan new volume:$N-it --in-place --name p >&2
         timeout 60 sh -c 'until grep -q unpause events; do sleep 0.1; done'; kill $listener; grep pause events",
    );
    assert_eq!(events, "pause\nunpause");
    testbed.within("$N-user", "rm /data/f; cd /data; seq 40 | xargs touch");
    testbed.attempt("rollback", "base").exits(4).says("-user").says("--disconnect");
    assert_eq!(testbed.within("$N-user", "ls /data | wc -l"), "41");
    testbed.plan("rollback", "base --disconnect");
    assert_eq!(testbed.within("$N-user", "ls /data"), "f\nseed");
}

fn a_volume_merges_like_a_directory() {
    let testbed = Testbed::new(&format!("{USED}; retake plan new volume:$N-it --name p"));
    testbed.sh(r#"retake plan exec p -- sh -c "docker run --rm -v \$RETAKE_RESOURCE_$(echo $N-it | tr a-z- A-Z_):/data $IMAGE sed -i s/2/two/ /data/f""#);
    testbed.within("$N-user", "sed -i s/2/zwei/ /data/f");
    testbed.attempt("apply", "--disconnect").exits(3).says("both sides changed the same lines");
    testbed.within("$N-user", "sed -i 's/zwei/2/; s/8/eight/' /data/f");
    testbed.plan("apply", "--disconnect");
    assert_eq!(testbed.within("$N-user", "echo $(cat /data/f)"), "1 two 3 4 5 6 7 eight 9");
}

fn unchanged_content_is_stored_once() {
    let testbed = Testbed::new(&format!(
        "{USED}; docker exec $N-user sh -c 'head -c 20000000 /dev/urandom > /data/big'; retake plan new volume:$N-it --in-place --name p"
    ));
    testbed.within("$N-user", "echo more >> /data/big");
    testbed.checkpoint();
    assert!((20_000_000..21_000_000).contains(&disk_usage(&testbed.home.join("store/packs"))));
}

/// Both put a newline into a pax record.
fn newlines_in_names_and_capabilities_come_back() {
    require(is_root(), "root, to give a file capabilities");
    let testbed = Testbed::new(
        r#"mkdir d; odd=$(printf 'é\n9 uid=77\nx'); echo odd > "d/$odd"; ln "d/$odd" "d/twin$odd"; ln -s "$odd" d/link; touch d/able
        python3 -c 'import os; os.setxattr("d/able", "security.capability", bytes.fromhex("010000020a000000" + "00" * 12))'
        $RUN --name $N-it -v $N-data:/data $IMAGE; tar c --format=posix --xattrs --xattrs-include='*' d | docker cp - $N-it:/data
        retake plan new volume:$N-data --name p --in-place"#,
    );
    let describe = r#"docker exec $N-it sh -c 'cd /data/d; cat link; stat -Lc "%h %u" link; ls -d ../*'
        docker cp $N-it:/data/d/able - | od -An -v -tx1 | tr -d ' \n' | grep -c 3d010000020a000000"#;
    let expected = "odd\n2 0\n../d\n../seed\n1";
    assert_eq!(testbed.sh(describe), expected);
    testbed.within("$N-it", r#"cd /data; rm -r d; touch "$(printf 'new é\nline')""#);
    testbed.checkpoint();
    assert!(testbed.diff().contains(&"added new é\nline".to_owned()), "{:?}", testbed.diff());
    testbed.plan("discard", "--disconnect");
    assert_eq!(testbed.sh(describe), expected);
}

fn a_volume_s_links_capabilities_and_zeros_come_back() {
    require(is_root(), "root, to give a file capabilities");
    let testbed = Testbed::new(
        r#"mkdir d; head -c 1M /dev/zero > d/zeros; touch d/able d/one; ln d/one d/two
        python3 -c 'import os; os.setxattr("d/able", "security.capability", bytes.fromhex("0100000200200000" + "00" * 12))'
        $RUN --name $N-it -v $N-data:/data $IMAGE; tar c --format=posix --xattrs --xattrs-include='*' d | docker cp - $N-it:/data
        retake plan new volume:$N-data --name p --in-place"#,
    );
    let describe = "docker exec $N-it sh -c 'cd /data/d; wc -c < zeros; stat -c %h one'; docker cp $N-it:/data/d/able - | grep -ac security.capability";
    let before = testbed.sh(describe);
    assert_eq!(before, "1048576\n2\n1");
    testbed.within("$N-it", "cd /data; rm -r d; touch a; ln a b");
    killed_at(&testbed, AFTER_WRITING, "plan rollback p base --disconnect");
    testbed.plan("show", "");
    assert_eq!(testbed.within("$N-it", "cd /data; stat -c '%n %h' *"), "a 2\nb 2\nseed 1");
    testbed.plan("rollback", "base --disconnect");
    assert_eq!(testbed.sh(describe), before);
}
