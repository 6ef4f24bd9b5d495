//! `cargo xtask dist`: a tarball that unpacks into a prefix such as `~/.local`.

use std::{env::consts, fs, process::Command};

use anyhow::{Context, Result};

use crate::commands::{cargo, output, root, run, target_directory};

/// Where a shell looks for its completions, below the prefix.
struct Completions {
    shell: &'static str,
    folder: &'static str,
    file: &'static str,
}

const COMPLETIONS: [Completions; 3] = [
    Completions { shell: "bash", folder: "share/bash-completion/completions", file: "retake" },
    Completions { shell: "fish", folder: "share/fish/vendor_completions.d", file: "retake.fish" },
    Completions { shell: "zsh", folder: "share/zsh/site-functions", file: "_retake" },
];

pub(crate) fn make() -> Result<()> {
    run(&mut cargo("build --locked --release -p retake-cli"))?;
    let built = target_directory()?.join("release/retake");
    let stage = tempfile::tempdir()?;
    let retake = || Command::new(&built);
    let version = output(retake().arg("--version"))?;
    let version = version.split_whitespace().last().context("the binary has no version")?;
    let name = format!("retake-{version}-{}-{}", consts::ARCH, consts::OS);
    let directory = |path: &str| {
        let path = stage.path().join(&name).join(path);
        fs::create_dir_all(&path).map(|()| path)
    };

    fs::copy(&built, directory("bin")?.join("retake"))?;
    output(retake().arg("man").arg(directory("share/man/man1")?))?;
    for Completions { shell, folder, file } in COMPLETIONS {
        fs::write(directory(folder)?.join(file), output(retake().args(["completions", shell]))?)?;
    }
    run(Command::new("cp")
        .current_dir(root())
        .args(["-R", "LICENSE", "README.md", "docs"])
        .arg(directory("share/doc/retake")?))?;

    let archive = target_directory()?.join(format!("dist/{name}.tar.gz"));
    fs::create_dir_all(target_directory()?.join("dist"))?;
    let mut tar = Command::new("tar");
    run(tar
        .current_dir(&stage)
        .args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(&archive)
        .arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}
