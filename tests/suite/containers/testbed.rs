//! A world whose scripts can make things on the engine, which go when it does.

use std::{
    fs,
    ops::Deref,
    os::unix::fs::MetadataExt,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::Value;

use crate::support::{User, World, refuse_in_quick_run, require, require_program, text, word};

/// Makes the two images. The large one is read by its changes, and the small one whole.
const IMAGES: &str = r#"
    mkdir -p bin etc/conf.d tmp data usr/lib var; cp "$(command -v busybox)" bin; ln -s ../tmp var/run; chmod 1777 tmp
    for name in $(bin/busybox --list); do [ $name = busybox ] || ln -s busybox bin/$name; done
    echo hello > etc/motd; echo a > etc/conf.d/a; echo b > etc/conf.d/b; echo seed > data/seed
    printf 'root:x:0:0::/:/bin/sh\ndev:x:1000:1000::/:/bin/sh\n' > etc/passwd
    tar c . | docker import -c 'VOLUME /data' -c 'LABEL com.docker.compose.service=built' -c 'CMD ["sleep", "3600"]' - $IMAGE
    truncate -s 80M usr/lib/large; tar c . | docker import -c 'VOLUME /data' -c 'CMD ["sleep", "3600"]' - $IMAGE-large"#;

/// Only what has the test's own prefix, or the label of one of its plans.
const CLEAN_UP: &str = r#"
    for plan in $(ls $RETAKE_HOME/plans $RETAKE_HOME/engines 2>/dev/null | grep -v : | sort -ur); do
        said=$(retake plan purge $plan --yes 2>&1) || echo "$said" >&2
    done
    containers=$(docker ps -aq --filter "name=^/?$N[-_]")
    volumes=$(echo $containers | xargs -r docker inspect -f '{{range .Mounts}}{{.Name}} {{end}}')
    echo $containers | xargs -r docker rm -f
    echo $volumes $(docker volume ls -q | grep "^$N[-_]") | xargs -r docker volume rm -f
    docker image ls --format '{{.Repository}}' | grep "^$N[-_]" | xargs -r docker rmi
    docker network ls --format '{{.Name}}' | grep "^$N[-_]" | xargs -r docker network rm"#;

static IMAGE: OnceLock<String> = OnceLock::new();

pub(crate) fn remove_images() {
    if let Some(image) = IMAGE.get() {
        World::with(&format!("docker rmi {image} {image}-large"));
    }
}

/// Scripts have `$IMAGE`, the prefix `$N` for names, and `$RUN`, which starts a container that
/// stops at once when asked. The plan is called `p`.
pub(crate) struct Testbed(World);

impl Deref for Testbed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Testbed {
    pub(crate) fn new(setup: &str) -> Self {
        Self::of(User::current(), Vec::new(), setup)
    }

    /// For a `user` who may use the engine, and whose scripts have more `variables`.
    pub(crate) fn of(user: User, variables: Vec<(&'static str, String)>, setup: &str) -> Self {
        refuse_in_quick_run("a Docker engine");
        static MADE: AtomicU32 = AtomicU32::new(0);
        ["docker", "busybox"].into_iter().for_each(require_program);
        let (mut world, image) =
            (World::new(user, None), format!("retake-test-{}", std::process::id()));
        let prefix = format!("{image}-{}", MADE.fetch_add(1, Ordering::Relaxed));
        world.variables = vec![
            ("IMAGE", image.clone()),
            ("COMPOSE_PROJECT_NAME", prefix.clone()),
            ("N", prefix),
            ("RUN", "docker run -d --stop-timeout 0".to_owned()),
        ];
        world.variables.extend(variables);
        world.group = fs::metadata("/var/run/docker.sock").ok().map(|socket| socket.gid());
        require(world.run("docker version").code == Some(0), "a Docker engine");
        require(
            world.run("ldd $(command -v busybox)").code != Some(0),
            "Debian's package `busybox-static`",
        );
        IMAGE.get_or_init(|| {
            world.sh(&format!("mkdir $ROOT/image; cd $ROOT/image; {IMAGES}; rm -r $ROOT/image"));
            image
        });
        let testbed = Self(world);
        testbed.sh(setup);
        testbed
    }

    /// Runs a script with `plan exec`.
    #[track_caller]
    pub(crate) fn exec(&self, script: &str) -> String {
        self.sh(&format!("retake plan exec p -- sh -ec {}", word(script)))
    }

    /// Runs a script with `plan exec`. It may fail.
    #[cfg(feature = "fs")]
    pub(crate) fn attempt_inside(&self, script: &str) -> crate::support::Output {
        self.run(&format!("retake plan exec p -- sh -ec {}", word(script)))
    }

    /// Runs a script in a container, unbeknown to retake.
    #[track_caller]
    pub(crate) fn within(&self, container: &str, script: &str) -> String {
        self.sh(&format!("docker exec {container} sh -ec {}", word(script)))
    }

    pub(crate) fn inspect(&self, container: &str, format: &str) -> String {
        self.sh(&format!("docker inspect -f {} {container}", word(format)))
    }

    /// What the engine has under the name or the label of a plan.
    pub(crate) fn leftovers(&self, plan: &Value) -> String {
        let id = text(&plan["id"]);
        self.sh(&format!(
            "for kind in 'ps -a' 'volume ls' 'image ls -a' 'network ls'; do docker $kind -q --filter label=retake.plan={id}; docker $kind | grep {id} || true; done"
        ))
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        let cleaned = self.run(&format!("set +e; {CLEAN_UP}"));
        assert!(std::thread::panicking() || cleaned.stderr.is_empty(), "{cleaned}");
    }
}
