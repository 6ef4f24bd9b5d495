//! A remote on a real S3 server.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use libtest_mimic::Trial;

use super::{
    ON_B,
    minio::{CURL, with_minio},
    own_file,
    proxy::Fate,
    pulled_file,
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        every_request_may_fail_in_every_way,
        machines_push_at_once_to_an_empty_bucket,
        each_refusal_has_its_own_error,
    ]
}

fn every_request_may_fail_in_every_way() {
    with_minio(|world, proxy| {
        // Each kind of request meets each fate once, and then passes.
        let met: Arc<Mutex<HashMap<String, usize>>> = Arc::default();
        let counts = Arc::clone(&met);
        proxy.follow(move |line| {
            let folder =
                ["keys", "claims", "bundles", "plans"].into_iter().find(|it| line.contains(it));
            let kind = format!("{} {folder:?} {}", &line[..3], line.contains("list-type"));
            let mut counts = counts.lock().unwrap();
            let count = counts.entry(kind).or_default();
            *count += 1;
            let fates = [Fate::Unavailable, Fate::CutRequest, Fate::CutAnswer];
            fates.get(*count - 1).copied().unwrap_or(Fate::Passed)
        });
        world.sh(
            "head -c 9000000 /dev/urandom > f; retake plan new --name old; retake plan push old
                  truncate -s 1000000 f; retake plan new --name p; retake plan push p",
        );
        met.lock().unwrap().clear();
        assert_eq!(pulled_file(world, "p"), own_file(world, "p"));
        let collected = world.json("retake remote gc --forget old --yes --json");
        assert!(collected["stored_bytes"].as_u64().unwrap() < 1_100_000, "{collected}");
        world.run("retake remote verify").exits(0).says("No damage.");
        assert!(met.lock().unwrap().len() >= 10);

        let mut failures = 0;
        proxy.follow(move |_| {
            failures += 1;
            if failures <= 5 { Fate::Unavailable } else { Fate::Passed }
        });
        world.run("retake remote list").exits(0).says("Still trying to list").says("status 503");
    });
}

fn machines_push_at_once_to_an_empty_bucket() {
    with_minio(|world, _| {
        world.sh("head -c 300000 /dev/urandom > $ROOT/shared
             for machine in a b c d; do (
                 mkdir $ROOT/$machine; cd $ROOT/$machine; cp ../shared .; echo $machine > f
                 export RETAKE_HOME=$ROOT/state-of-$machine; retake plan new --in-place --name $machine
                 retake plan push $machine; echo again >> f; retake plan push $machine
             ) & pushes=\"$pushes $!\"; done
             for push in $pushes; do wait $push; done
             retake remote gc; retake remote verify");
        let found = world.sh(&format!(
            "{ON_B}; for machine in a b c d; do
                 retake plan pull $machine --at pulled/$machine >&2; cmp shared pulled/$machine/shared; cat pulled/$machine/f
             done | xargs"
        ));
        assert_eq!(found, "a again b again c again d again");
    });
}

fn each_refusal_has_its_own_error() {
    with_minio(|world, _| {
        world.sh("echo one > f; retake plan new --name p; retake plan push p");
        let refused = |command: &str, kind: &str, words: &str| {
            let output = world.run(&format!("{command} --json")).says(words);
            assert_eq!(output.json()["error"]["kind"], kind, "{output}");
            assert!(!output.stdout.contains("made-up-secret"));
        };
        refused(
            "retake plan push p s3://absent/prefix",
            "not_found",
            "there is no bucket `absent`",
        );
        refused("retake remote list s3://work/other", "not_found", "nothing has been pushed");
        refused(
            "AWS_SECRET_ACCESS_KEY=wrong retake plan push p",
            "denied",
            "Check AWS_ACCESS_KEY_ID",
        );
        refused("AWS_ACCESS_KEY_ID= retake plan push p", "denied", "there is no login for S3");
        refused(
            "AWS_ACCESS_KEY_ID='a\nb' retake plan push p",
            "invalid_input",
            "AWS_ACCESS_KEY_ID is malformed",
        );
        refused(
            "AWS_ENDPOINT_URL=localhost:1 retake plan push p",
            "invalid_input",
            "http://HOST:PORT",
        );
        refused("RETAKE_REMOTE_PASSWORD=barley retake plan pull p", "denied", "is wrong");

        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": ["arn:aws:s3:::work", "arn:aws:s3:::work/*"],
        }]});
        world.sh(&format!(
            "{CURL} -X PUT -d '{policy}' $SERVER/work?policy=; retake plan exec p -- touch new"
        ));
        let reader = "AWS_SKIP_SIGNATURE=true";
        refused(
            &format!("{reader} retake plan push p"),
            "denied",
            "cannot write to s3://work/some/prefix",
        );
        world
            .run("retake plan status p")
            .exits(0)
            .says("1 checkpoint behind")
            .says("Access Denied");
        world.sh(&format!("{ON_B}; {reader} retake plan pull p --at there; cmp there/f project/f"));
    });
}
