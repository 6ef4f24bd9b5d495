//! Compose projects, with compose 1 and with a current one.

mod conformance;
mod images;
mod in_place;
mod inside;
mod isolated;
mod layouts;
mod servers;
mod shop;
mod steps;

pub(crate) use images::remove_images;
use libtest_mimic::Trial;
pub(crate) use shop::database_and_box;

use crate::{
    containers::Testbed,
    support::{User, postgres::free_port, require_program, require_tool, test},
};

pub(crate) fn tests() -> Vec<Trial> {
    let groups = [
        conformance::tests(),
        in_place::tests(),
        inside::tests(),
        isolated::tests(),
        layouts::tests(),
        servers::tests(),
        shop::tests(),
        steps::tests(),
    ];
    groups.into_iter().flatten().collect()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Compose {
    First,
    Current,
}

impl Compose {
    /// A testbed whose scripts have this program as `$COMPOSE`, and a free `$PORT`. Its project is
    /// called `$N`.
    pub(crate) fn testbed(
        self,
        user: User,
        mut variables: Vec<(&'static str, String)>,
        setup: &str,
    ) -> Testbed {
        let program = match self {
            Self::First => {
                require_program("docker-compose");
                "docker-compose".to_owned()
            }
            Self::Current => {
                require_tool("compose").join("bin/docker-compose").display().to_string()
            }
        };
        variables.extend([("COMPOSE", program), ("PORT", free_port().to_string())]);
        Testbed::of(user, variables, setup)
    }

    /// With [`PAIR`] running.
    pub(crate) fn pair(self) -> Testbed {
        self.testbed(User::current(), Vec::new(), &format!("{PAIR}\n$COMPOSE up -d"))
    }
}

/// Writes a project. `store` serves its volume, and is healthy only after a moment. `app` fails
/// unless `store` answers when it starts, and serves the project's files.
const PAIR: &str = r#"echo real > f
cat > docker-compose.yml <<'END'
services:
  app:
    image: ${IMAGE}
    command: [sh, -ec, "wget -qO /dev/null http://store/seed; exec httpd -f -h /app"]
    stop_signal: SIGKILL
    volumes: [".:/app"]
    ports: ["127.0.0.1:${PORT}:80"]
    depends_on:
      store: {condition: service_healthy}
  store:
    image: ${IMAGE}
    command: [sh, -c, "sleep 0.3; exec httpd -f -h /data"]
    stop_signal: SIGKILL
    volumes: ["data:/data"]
    healthcheck: {test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1/seed"], interval: 400ms, retries: 300}
volumes:
  data:
END"#;

/// A test of `run` with each version of compose.
fn with_both(name: &str, run: fn(Compose)) -> Vec<Trial> {
    let with = |compose: Compose| {
        test(&format!("{name}::{compose:?}").to_lowercase(), move || run(compose))
    };
    [Compose::First, Compose::Current].map(with).into()
}

macro_rules! for_both_versions {
    ($($function:ident),* $(,)?) => {
        [$(super::with_both(concat!(module_path!(), "::", stringify!($function)), $function)),*]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    };
}
use for_both_versions;

/// Fails unless `compose up` leaves every container of the real project as it is.
#[track_caller]
fn assert_up_to_date(testbed: &Testbed) {
    let running = "docker ps --filter label=com.docker.compose.project=$N -q | xargs docker inspect -f '{{.Id}} {{.State.StartedAt}}' | sort";
    let before = testbed.sh(running);
    let output = testbed.run("$COMPOSE up -d").exits(0);
    assert_eq!(testbed.sh(running), before, "{output}");
}

/// Runs a script in a service of the real project.
#[track_caller]
fn in_real(testbed: &Testbed, service: &str, script: &str) -> String {
    let filters = format!(
        "-f label=com.docker.compose.project=$N -f label=com.docker.compose.service={service}"
    );
    testbed.within(&format!("$(docker ps -q {filters})"), script)
}

/// Runs a script in a service of a plan.
#[track_caller]
fn in_plan(testbed: &Testbed, plan: &str, service: &str, script: &str) -> String {
    testbed.sh(&format!(
        "retake plan exec {plan} --in {service} -- sh -ec {}",
        crate::support::word(script)
    ))
}
