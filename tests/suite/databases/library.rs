//! SQL from the library, where a thread of the caller's holds a transaction.

use retake::{
    ApplyOptions, CheckpointOptions, ErrorKind, PlanRequest, RollbackOptions, SandboxFactory,
    SandboxStrategy, Value,
};

use super::{Case, Mode, Subject, Testbed, cases};

pub(super) fn cases() -> Vec<Case> {
    cases![|subject| subject.mode != Mode::InPlace => parameters_are_bound_and_a_dropped_call_stops]
}

fn parameters_are_bound_and_a_dropped_call_stops(subject: Subject) {
    let testbed = Testbed::without_plan(
        subject,
        &format!(
            "CREATE TABLE t (n bigint, r float, s text, b {}, d date)",
            subject.either("blob", "bytea")
        ),
    );
    let strategy = if subject.mode == Mode::Transaction {
        SandboxStrategy::TransactionRollback
    } else {
        SandboxStrategy::Snapshot
    };
    let row: Vec<Value> = vec![
        i64::MIN.into(),
        0.1.into(),
        "'); COMMIT; --".into(),
        vec![0u8, 255].into(),
        "2001-02-03".into(),
    ];
    let work = async {
        let factory = SandboxFactory::open(&testbed.home).await?;
        let request = PlanRequest::new([retake::parse_resource(&testbed.location, "/").await?])
            .strategy(strategy);
        let plan = factory.create_plan(request).await?;
        assert!(!format!("{:?}", plan.info().await?).contains("s3c"));
        let database = plan.database(None);
        assert_eq!(
            database.query("INSERT INTO t VALUES ($1, $2, $3, $4, $5)", &row).await?.affected,
            1
        );
        let good = plan.checkpoints().create_checkpoint(CheckpointOptions::default()).await?;
        database.query("UPDATE t SET s = $1", &[Value::Null]).await?;
        plan.checkpoints().rollback_to(&good.id, RollbackOptions::default()).await?;
        assert_eq!(
            database.query("SELECT * FROM t WHERE n < $1", &[0.into()]).await?.rows,
            std::slice::from_ref(&row)
        );
        assert_eq!(
            database.script("SELECT 1; SELECT * FROM t").await?[1].rows,
            std::slice::from_ref(&row)
        );
        let typed =
            subject.either("SELECT $1, 7, CAST(x'ff' AS text)", "SELECT $1::bool, 7, pg_sleep(0)");
        let expected: [Value; 3] = match subject.is_sqlite() {
            true => [1.into(), 7.into(), vec![255u8].into()],
            false => [true.into(), 7.into(), "".into()],
        };
        assert_eq!(database.query(typed, &[true.into()]).await?.rows, [expected]);
        for wrong in ["SELECT $1, $2", "DELETE FROM t WHERE n < $1; SELECT 1"] {
            assert_eq!(
                database.query(wrong, &[0.into()]).await.unwrap_err().kind(),
                ErrorKind::InvalidInput
            );
        }
        let endless =
            "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i FROM n) SELECT max(i) FROM n";
        let endless = database.script(subject.either(endless, "SELECT pg_sleep(900)"));
        tokio::time::timeout(std::time::Duration::from_millis(500), endless).await.unwrap_err();
        let asleep = "SELECT pg_stat_clear_snapshot(); SELECT 1 FROM pg_stat_activity WHERE usename = user AND wait_event = 'PgSleep'";
        let stopped = async {
            while !subject.is_sqlite() && !database.script(asleep).await?[1].rows.is_empty() {}
            database.query("SELECT count(*) FROM t", &[]).await
        };
        let count =
            tokio::time::timeout(std::time::Duration::from_secs(60), stopped).await.unwrap()?;
        assert_eq!(count.rows, [[1.into()]]);
        assert_eq!(testbed.original("SELECT count(*) FROM t"), "0");
        plan.apply(ApplyOptions::default()).await
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(work)
        .unwrap();
    assert_eq!(testbed.original("SELECT s FROM t"), "'); COMMIT; --");
}
