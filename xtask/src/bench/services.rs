//! Databases and containers.

use super::{Peer, RACE, Race, Suite};

/// Needs Debian's `sqlite3` and `sqlite3-tools`.
pub(super) const SQLITE: Suite = Suite {
    name: "sqlite",
    set_up: "sqlite3 a.db 'CREATE TABLE t (id integer PRIMARY KEY, a int, b text, c real);
                 INSERT INTO t SELECT value, value * 7, hex(randomblob(12)), value / 3.0 FROM generate_series(1, 5000000)'
             retake plan new a.db --name p; ln -s $(retake plan path p) b.db
             sqlite3 b.db 'UPDATE t SET a = 0 WHERE id % 5000 = 0; DELETE FROM t WHERE id % 100000 = 1'",
    races: &[Race {
        work: "Diff of 5 million SQLite rows",
        rounds: 5,
        peers: &[Peer::new("sqldiff", "sqldiff a.db b.db")],
        retake: "exec retake plan diff p",
        check: "retake plan diff p | grep '1000 rows changed, 50 deleted'",
        target: "1.5",
        ..RACE
    }],
    clean_up: "",
};

/// Needs a Docker engine, and Debian's `busybox-static`.
pub(super) const CONTAINER: Suite = Suite {
    name: "container",
    set_up: "mkdir -p image/bin image/etc; cp /bin/busybox image/bin; for name in sh sleep head seq; do ln -s busybox image/bin/$name; done
             head -c 200M /dev/urandom > image/large; tar c -C image . | docker import - $NAME
             docker run -d --stop-timeout 0 --name $NAME -v /data $NAME sleep 3600
             docker exec $NAME sh -c 'for n in $(seq 1000); do head -c 500000 /dev/urandom > /data/$n; done'
             retake plan new container:$NAME --in-place --name p",
    races: &[Race {
        work: "Checkpoint of a container with a 500 MB volume",
        rounds: 5,
        before: "docker exec $NAME sh -c \"echo $$ > /etc/changed; echo $$ > /data/1\"",
        peers: &[Peer::new("docker commit and cp", "docker commit $NAME >> commits; docker cp $NAME:/data - > volume.tar")],
        retake: "exec retake plan checkpoint p",
        check: "retake plan checkpoint p -m last; retake plan export p last out; tar xf volume.tar; diff -r data out/data; cmp data/1 out/etc/changed",
        target: "1.2",
        ..RACE
    }],
    clean_up: "set +e; retake plan purge p --yes; docker rm -fv $NAME; xargs docker rmi < commits; docker rmi $NAME",
};

/// Needs a Docker engine, and the tools `compose` and `debian` of `.ci/install-tools`. Both sides end
/// when the site is healthy, on a copy of the same data.
pub(super) const STACK: Suite = Suite {
    name: "stack",
    set_up: r#"tools=${RETAKE_TEST_TOOLS:-/opt/retake-test-tools}; ln -s $tools/compose/bin/docker-compose compose
               docker import $tools/debian/image.tar $NAME; cp -r "$FIXTURES/shop" .; cd shop
               printf 'STACK_IMAGE=%s\nPORT=\n' $NAME > .env; ../compose -p $NAME up --wait 2>&1
               ../compose -p $NAME exec -T web python3 -B manage.py migrate
               ../compose -p $NAME exec -T -e PGPASSWORD=secret db psql -U shop -c \
                   "INSERT INTO shop_item SELECT md5(n::text), n FROM generate_series(1, 100000) n" -c CHECKPOINT
               retake plan new . compose:$NAME --name p 2>&1"#,
    races: &[Race {
        work: "Fork of a Django and PostgreSQL stack, until it is healthy",
        rounds: 7,
        before: "cd shop; ../compose -p $NAME-copy down -v 2>&1; docker volume rm -f $NAME-copy_data
                 retake plan purge f --yes 2>&1 || true",
        peers: &[Peer::new(
            "docker, a copy of the volume and `compose up`",
            "cd shop; docker run --rm --network none -v ${NAME}_data:/from -v $NAME-copy_data:/to $NAME cp -a /from/. /to
             ../compose -p $NAME-copy up --wait 2>&1",
        )],
        retake: "exec retake plan fork p --name f 2>&1",
        check: "retake plan exec f --in web -- python3 -B manage.py shell -c \
                'from shop.models import Item; assert Item.objects.count() == 100002'",
        target: "1.5",
        ..RACE
    }, Race {
        work: "A hook with that stack idle",
        rounds: 7,
        prepare: r#"retake plan purge f --yes; retake plan purge p --yes; cd shop; ../compose -p $NAME-copy down -v 2>&1
                    printf '[[resource]]\nlocation = "."\n[[resource]]\nlocation = "compose:%s"\n' $NAME > retake.toml
                    echo '{"tool_name": "Bash"}' > ../event; retake hook pre --require < ../event; sleep 30; retake hook pre --require < ../event"#,
        peers: &[Peer::new(
            "docker commit and cp of each",
            "docker commit $NAME-db-1 >> commits; docker cp $NAME-db-1:/var/lib/postgresql/data - > volume.tar
             docker commit $NAME-web-1 >> commits; docker cp $NAME-web-1:/app - > app.tar",
        )],
        retake: "cd shop; exec retake hook pre --require < ../event",
        check: "cd shop; docker exec $NAME-web-1 sh -c 'echo new > /etc/changed'; retake hook post --require < ../event
                retake cat @ $NAME:/services/web/etc/changed | grep -x new",
        target: "0.25",
        ..RACE
    }],
    clean_up: "set +e; xargs docker rmi < commits; cd shop
               for plan in $(retake plan list | awk 'NR > 1 { print $1 }'); do retake plan purge $plan --yes; done
               for project in $NAME $NAME-copy; do ../compose -p $project down -v 2>&1; done
               docker volume rm -f $NAME-copy_data; docker rmi $NAME",
};
