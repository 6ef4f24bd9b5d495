//! A MinIO server, in a network that has nothing but loopback.

use std::{
    panic,
    process::{Child, Stdio},
    thread,
};

use super::proxy::Proxy;
use crate::support::{
    User, World, enter_namespaces, require_mounts, require_program, require_tool, wait_until,
};

/// The network is the test's own, so no port is taken.
const PORT: u16 = 9000;
/// Sends a signed request to the server.
pub(super) const CURL: &str = "curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -u tester:made-up-secret \
                               -H x-amz-content-sha256:UNSIGNED-PAYLOAD";

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Runs `test` in a world whose default remote is an encrypted one in the bucket `work`. Its
/// requests pass through the proxy, and `$SERVER` leads straight to the server.
pub(super) fn with_minio(test: impl FnOnce(&World, &Proxy) + Send) {
    require_mounts();
    ["busybox", "curl"].into_iter().for_each(require_program);
    let minio = require_tool("minio").join("bin/minio");
    let run = || {
        enter_namespaces();
        let proxy = Proxy::start(PORT);
        let mut world = World::new(User::Ordinary, None);
        world.variables.extend([
            ("SERVER", format!("http://127.0.0.1:{PORT}")),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", proxy.port)),
            ("AWS_ACCESS_KEY_ID", "tester".into()),
            ("AWS_SECRET_ACCESS_KEY", "made-up-secret".into()),
            ("RETAKE_REMOTE_URL", "s3://work/some/prefix".into()),
            ("RETAKE_REMOTE_PASSWORD", "sesame".into()),
        ]);
        let start = format!(
            "export MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=made-up-secret MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on
             exec {} server --quiet --address 127.0.0.1:{PORT} $ROOT/minio",
            minio.display()
        );
        let _server = Server(
            world.command(&start).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        wait_until("MinIO is up", || {
            world.run(&format!("sleep 0.1; {CURL} -X PUT $SERVER/work")).code == Some(0)
        });
        test(&world, &proxy);
    };
    thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|failure| panic::resume_unwind(failure));
}
