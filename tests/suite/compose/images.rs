//! The images that PostgreSQL and Django run in.

use std::sync::OnceLock;

use crate::support::{World, require, require_tool, word};

/// Run in the Debian image, this prints an archive of PostgreSQL and what starts it. Some engines take
/// seconds to list the changes to a whole system, at every checkpoint.
const ONLY_POSTGRES: &str = r#"
    server=/usr/lib/postgresql/15
    programs="/bin/sh $(for name in bash cat install rm sed setpriv sleep; do command -v $name; done)
        $server/bin/initdb $server/bin/postgres $server/bin/psql $server/bin/pg_dump $server/bin/pg_isready"
    libraries=$(ldd $programs | grep -o '/[^ ]*\.so[^ ]*' | sort -u)
    mkdir /slim; tar ch $programs $libraries $server/lib/plpgsql.so $server/lib/dict_snowball.so /etc/passwd /etc/group \
        /usr/share/postgresql/15 /usr/share/zoneinfo/UTC 2>/dev/null | tar x -C /slim
    cd /slim; install -d -m 1777 tmp; install -d -o postgres run/postgresql; mkdir var; ln -s /run var/run; tar c ."#;

static DEBIAN: OnceLock<String> = OnceLock::new();

/// The name of an image with Debian's PostgreSQL and Django.
pub(super) fn debian() -> String {
    let archive = word(&require_tool("debian").join("image.tar").to_string_lossy());
    require(World::with("").run("docker version").code == Some(0), "a Docker engine");
    let import = || {
        let image = format!("retake-test-{}-debian", std::process::id());
        World::with(&format!(
            "docker import {archive} {image}
             docker run --rm {image} sh -ec {} | docker import -c 'ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin' - {image}-postgres",
            word(ONLY_POSTGRES)
        ));
        image
    };
    DEBIAN.get_or_init(import).clone()
}

/// The name of an image with only the former.
pub(super) fn postgres() -> String {
    format!("{}-postgres", debian())
}

pub(crate) fn remove_images() {
    if let Some(image) = DEBIAN.get() {
        World::with(&format!("docker rmi {image} {image}-postgres"));
    }
}
