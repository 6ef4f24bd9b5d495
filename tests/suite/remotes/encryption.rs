//! What a remote gives away, and its passwords.

use std::fs;

use libtest_mimic::Trial;

use super::{ON_B, world_with};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_remote_shows_no_name_content_or_hash,
        encryption_is_never_off_by_accident,
        a_key_file_is_the_password,
        a_project_cannot_switch_encryption_off,
    ]
}

/// Noise does not compress, so a plain remote has this marker as it is.
const SECRET: &str = "{ echo MARKER-IN-A-FILE; head -c 9000 /dev/urandom; } > confidential-name
                      retake plan new --name p; retake plan checkpoint p -m confidential-label";

fn all_bytes(world: &World, remote: &str) -> Vec<u8> {
    world.sh(&format!("cd $ROOT; {{ find {remote}; find {remote} -type f | xargs cat; }} > bytes"));
    fs::read(world.root.join("bytes")).unwrap()
}

fn has(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn a_remote_shows_no_name_content_or_hash() {
    let world = world_with(SECRET);
    world.sh(
        "retake plan push p file://$ROOT/plain; RETAKE_REMOTE_PASSWORD=sesame retake plan push p",
    );
    let id =
        retake_store::object::hash(&fs::read(world.project.join("confidential-name")).unwrap());
    let (plain, encrypted) = (all_bytes(&world, "plain"), all_bytes(&world, "remote"));
    for part in [&b"MARKER-IN-A-FILE"[..], &id.0] {
        assert!(has(&plain, part));
        assert!(!has(&encrypted, part));
    }
    for part in ["confidential", "sesame", "project", &id.to_string()[..12]] {
        assert!(!has(&encrypted, part.as_bytes()), "{part}");
    }
    world.sh(&format!("{ON_B}; RETAKE_REMOTE_PASSWORD=sesame retake plan pull p --at there"));
    assert_eq!(world.tree("../there"), world.tree("."));
}

fn encryption_is_never_off_by_accident() {
    let world = world_with(SECRET);
    let run = |password: &str, command: &str| {
        world.run(&format!(
            "RETAKE_REMOTE_ENCRYPT= RETAKE_REMOTE_PASSWORD={password} retake {command}"
        ))
    };
    run("", "plan push p").exits(2).says("RETAKE_REMOTE_PASSWORD").says("--no-encryption");
    run("' '", "plan push p").exits(2).says("the password is empty");
    assert!(!world.root.join("remote").exists());
    run("sesame", "plan push p").exits(0);
    let before = all_bytes(&world, "remote");
    for command in ["plan push p", "plan pull p", "remote list", "remote verify", "remote gc"] {
        let refused = run("barley", &format!("{command} --json")).exits(1).says("is wrong");
        assert_eq!(refused.json()["error"]["kind"], "denied");
    }
    run("", "remote list").exits(1).says("no password was given");
    run("sesame", "plan push p --no-encryption").exits(1).says("is encrypted");
    assert_eq!(all_bytes(&world, "remote"), before);

    run("", "plan push p file://$ROOT/plain --no-encryption").exits(0);
    run("", "remote list file://$ROOT/plain").exits(0);
    run("", "plan push p file://$ROOT/plain").exits(2);
    run("sesame", "plan push p file://$ROOT/plain").exits(1).says("is not encrypted");
}

fn a_key_file_is_the_password() {
    let world = world_with(SECRET);
    world.sh(r#"printf 'sesame\r\n' > ~/key; retake plan push p --key-file ~/key
                RETAKE_REMOTE_PASSWORD=sesame retake remote list
                mkdir -p ~/.config/retake; echo 'remote.key_file = "~/key"' > ~/.config/retake/config.toml
                RETAKE_REMOTE_ENCRYPT= retake remote list"#);
    world.run("retake remote list --key-file absent").exits(1).says("cannot read the key file");
}

fn a_project_cannot_switch_encryption_off() {
    let world = world_with(SECRET);
    for line in ["encrypt = false", "key_file = \"README\""] {
        let script = format!("printf '[remote]\n{line}' > retake.toml; retake plan push p");
        world.run(&script).exits(2).says("line 2: a project cannot set");
    }
    let script = "echo \"remote.url = '$RETAKE_REMOTE_URL'\" > retake.toml; RETAKE_REMOTE_URL= retake plan push p";
    world.run(script).exits(2).says("there is no password");
    assert!(!world.root.join("remote").exists());
}
