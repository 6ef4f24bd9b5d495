//! Derived files are saved, and are not work.

use libtest_mimic::Trial;

use crate::support::{BEFORE_WRITING, World, changes, paused_at, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        undo_does_not_stop_for_bytecode,
        bytecode_that_is_written_during_an_undo_does_not_stop_it,
        bytecode_never_conflicts_and_is_never_stale,
        both_sides_may_import_before_an_apply,
        a_reverted_package_takes_its_later_bytecode_along,
        config_extends_the_list_and_ignored_files_still_conflict,
        a_summary_shows_the_sources_among_many_derived_files,
        a_header_among_the_output_is_a_source,
        what_is_built_from_an_ignored_source_is_built_again
    ]
}

/// `step NAME SCRIPT` runs a script between the hooks, and `show` imports the module.
const FUNCTIONS: &str = r#"
    step() { retake hook pre -m "$1" >&2; eval "$2" >&2; retake hook post -m "$1" >&2; }
    show() { /usr/bin/python3 -c 'import m; print(m.a, m.b)'; }"#;

struct Project(World);

impl Project {
    fn new() -> Self {
        require_program("python3");
        Self(World::with(r"printf 'a = 1\n\n\nb = 1\n' > m.py; retake checkpoint"))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.0.sh(&format!("{FUNCTIONS}\n{script}"))
    }
}

fn undo_does_not_stop_for_bytecode() {
    let project = Project::new();
    project.sh("step edit \"sed -i '1s/1/2/' m.py\"; show; step import show");
    assert_eq!(project.sh("retake log | wc -l"), "2");
    assert_eq!(project.sh("retake checkpoint >&2; retake undo >&2; show"), "1 1");
    project.0.run("retake undo").exits(1).says("nothing to undo");
    assert_eq!(
        project.sh("retake checkpoint >&2; retake redo >&2; ls __pycache__ | wc -l; show"),
        "1\n2 1"
    );
}

fn bytecode_never_conflicts_and_is_never_stale() {
    // Python never checks the second kind against its source.
    for import in
        ["show", "/usr/bin/python3 -m compileall -qf --invalidation-mode unchecked-hash ."]
    {
        let project = Project::new();
        project.sh(&format!(
            "step first \"sed -i 1s/1/22/ m.py; {import}\"; step second \"sed -i 4s/1/333/ m.py; {import}\""
        ));
        assert_eq!(project.sh("retake revert first >&2; show"), "1 333");
        assert_eq!(
            project.sh(&format!("{import} >&2; retake rollback base -- m.py >&2; show")),
            "1 1"
        );
    }
}

fn both_sides_may_import_before_an_apply() {
    let project = Project::new();
    project.sh("show; retake run --name p -- sh -c 'sed -i 1s/1/22/ m.py; /usr/bin/python3 -c \"import m\"'");
    assert_eq!(
        project.sh("sed -i 4s/1/333/ m.py; show; retake plan apply p >&2; show"),
        "1 333\n22 333"
    );
    assert_eq!(project.sh("retake plan revert p >&2; show"), "1 333");
}

fn a_reverted_package_takes_its_later_bytecode_along() {
    let project = Project::new();
    project.sh("step package 'mkdir app; touch app/__init__.py'; /usr/bin/python3 -c 'import app'");
    assert_eq!(project.sh("retake revert package >&2; ls"), "m.py");
}

fn config_extends_the_list_and_ignored_files_still_conflict() {
    let project = Project::new();
    project.sh(
        r#"printf '.env\n*.idx\n' > .gitignore; printf '[sandbox]\nderived = ["*.idx"]' > retake.toml
        step index 'echo 0 | tee a.idx .env'; step first 'echo 1 | tee a.idx f'; step second 'echo 2 | tee a.idx g'
        step key 'echo 1 > .env'; step other-key 'echo 2 > .env'"#,
    );
    assert_eq!(project.sh("retake revert first >&2; ls | xargs"), "g m.py retake.toml");
    project.0.run("retake revert key").exits(3).says(".env: both sides changed");
}

fn a_summary_shows_the_sources_among_many_derived_files() {
    let world = World::with("mkdir app; touch app/views.py");
    let script = "echo edit > app/views.py; for n in $(seq 60); do mkdir -p app/$n/__pycache__; touch app/$n/__pycache__/m.pyc; done";
    let said = world.run(&format!("retake run --name p -- sh -c '{script}'")).exits(0);
    said.says("  M app/views.py\n1 modified\nDerived files, such as bytecode: 60 added\n");
    assert!(!world.sh("retake plan diff p").contains("m.pyc"));
    let diff = world.plan("diff", "");
    assert_eq!(changes(&diff).len(), 61);
    assert_eq!(diff["changes"][0]["derived"], true);
    assert!(diff["changes"][60]["derived"].is_null());
}

fn what_is_built_from_an_ignored_source_is_built_again() {
    require_program("make");
    let world = World::with(
        r"printf 'config.h\ncache\n' > .gitignore; echo old > config.h; touch -d '1 hour ago' config.h
        printf 'cache/app: config.h\n\tcp config.h cache/app\n' > Makefile; mkdir cache
        echo 'Signature: 8a477f597d28d172789f06886806bc55' > cache/CACHEDIR.TAG
        make; retake checkpoint; echo undone > config.h; make -B",
    );
    assert_eq!(world.sh("retake rollback base >&2; make >&2; cat cache/app"), "old");
}

fn a_header_among_the_output_is_a_source() {
    require_program("make");
    let world = World::with(
        r"echo build > .gitignore; mkdir build; echo old > build/config.h; touch -d '1 hour ago' build/config.h
        printf 'build/app: build/config.h\n\tcp $< $@\n' > Makefile; make; retake checkpoint
        echo undone > build/config.h; retake checkpoint -m step; make -B",
    );
    assert_eq!(world.sh("retake revert step >&2; make >&2; cat build/app"), "old");
}

fn bytecode_that_is_written_during_an_undo_does_not_stop_it() {
    let project = Project::new();
    project.sh("step package 'mkdir app; touch app/__init__.py'");
    let import = |_| drop(project.sh("/usr/bin/python3 -c 'import app'"));
    paused_at(&project.0, BEFORE_WRITING, "undo", import).unwrap().exits(0);
    assert_eq!(project.sh("ls"), "m.py");
}
