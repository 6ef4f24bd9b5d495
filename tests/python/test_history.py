"""Checkpoints, diffs, turns and merges."""

import asyncio

import pytest
from support import changed, command, sh

import retake

LINES = "".join(f"{number}\n" for number in range(30))


def test_a_diff_has_renames_hunks_and_counts(project):
    (project / "long").write_text(LINES)
    with retake.sandbox(".") as plan:
        plan.run(r"echo two > app.py; mv long moved; printf '\0' > binary")
        assert plan.diff().changes[0].patch is None
        app, binary, _, moved = plan.diff(patches=True).changes
    assert app.patch == "@@ -1 +1 @@\n-one\n+two\n"
    assert app.lines == retake.LineCounts(added=1, deleted=1)
    assert app.hunks[0].lines == [retake.Line("deleted", "one\n"), retake.Line("added", "two\n")]
    assert (binary.patch, moved.renamed_from) == (None, "long")


def test_paths_start_at_the_plans_directory_wherever_the_process_is(plan, project, monkeypatch):
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    step = plan.run("touch a b").checkpoint
    assert changed(plan.diff(paths="a")) == [("added", "a")]
    assert [it.id for it in plan.checkpoints(paths=[project / "b"])] == [step.id]
    assert plan.apply(paths=["a"]).status == "active"
    assert ((project / "a").exists(), (project / "b").exists()) == (True, False)


def test_an_empty_selection_does_not_mean_everything(plan):
    step = plan.run("touch a").checkpoint
    for call in (
        lambda: plan.apply(paths=[]),
        lambda: plan.rollback("base", paths=iter([])),
        lambda: plan.revert(step, parts=[]),
        lambda: plan.revert([]),
    ):
        with pytest.raises(ValueError, match=r"empty|no step"):
            call()
    assert changed(plan.diff()) == [("added", "a")]


def test_undo_redo_and_revert(plan):
    first = plan.run("touch a").checkpoint
    plan.run("touch b")
    assert changed(plan.undo()) == [("deleted", "b")]
    assert changed(plan.redo()) == [("added", "b")]
    assert changed(plan.revert(first)) == [("deleted", "a")]
    assert changed(plan.diff()) == [("added", "b")]
    assert plan.get_checkpoint("@").trigger == "after_revert"


def test_one_hunk_is_taken_back(project):
    (project / "long").write_text(LINES)
    with retake.sandbox(".") as plan:
        step = plan.run("sed -i 's/^2$/two/; s/^28$/many/' long").checkpoint
        plan.revert(step, parts=[plan.diff(steps=step, patches=True).changes[0].hunks[1]])
        assert plan.read_text("long") == LINES.replace("\n2\n", "\ntwo\n")


def test_a_label_keeps_a_checkpoint_unless_it_expires(project):
    (project / "retake.toml").write_text("[retention]\ncheckpoints = 50\n")
    with retake.sandbox(".") as plan:
        plan.checkpoint("kept")
        plan.checkpoint("passing", expires=True)
        plan.run("touch a", label="command", expires=True)
        assert plan.get_checkpoint("passing").label == "passing"
        for _ in range(3):
            plan.checkpoint()
        (project / "retake.toml").write_text("[retention]\ncheckpoints = 2\n")
        retake.gc()
        assert [it.label for it in plan.checkpoints() if it.label] == ["kept"]


def test_a_write_is_limited_to_what_was_confirmed(plan, project):
    reviewed = plan.run("touch a").checkpoint
    preview = plan.apply(dry_run=True)
    plan.run("touch unseen")
    for confirmed in (preview, reviewed):
        with pytest.raises(retake.BusyError):
            plan.apply(confirmed=confirmed)
    assert not (project / "a").exists()
    assert plan.apply(confirmed=plan.apply(dry_run=True)).status == "applied"


def test_an_apply_is_checked_committed_and_reverted(checkout):
    with retake.sandbox(".") as plan:
        plan.write_text("app.py", "two\n")
        with pytest.raises(retake.CheckFailedError) as raised:
            plan.apply(check="cat app.py; echo wrong >&2; false")
        assert raised.value.output == "two\nwrong\n"
        plan.apply(check=["grep", "-q", "^two$", "app.py"], commit="Count on")
    assert sh("git log -1 --format=%s") == "Count on"
    assert plan.revert_apply().status == "reverted"
    assert (checkout / "app.py").read_text() == "one\n"


def test_conflicts_are_listed_and_answered(project):
    (project / "other").write_text("one\n")
    with retake.sandbox(".") as plan:
        plan.run("echo ours | tee app.py > other")
        sh("echo theirs | tee app.py > other")
        assert len(plan.changed_originals()) == 1
        with pytest.raises(retake.ConflictError) as raised:
            plan.apply()
        app, other = raised.value.conflicts
        assert (app.resource, app.path, other.path) == ("project", "app.py", "other")
        plan.update(answers={app: b"both\n", other: "original"})
        plan.apply()
    assert sh("cat app.py other") == "both\ntheirs"


def test_bisect_and_export(plan, tmp_path):
    steps = [plan.run(["touch", name]).checkpoint for name in ("a", "bad", "c")]
    found = plan.bisect("test ! -e bad")
    assert (found.last_passing, found.first_failing) == (steps[0], steps[1])
    plan.export(steps[0], tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out/project").iterdir()) == ["a", "app.py"]


def test_a_turn_is_taken_back_and_other_work_stays(project):
    plan = retake.project()
    (project / "before").touch()
    with plan.turn("add things, password=hunter2"):
        plan.write_text("written", "1")
        plan.run(["touch", "run"])
        with plan.step("a tool"):
            (project / "direct").touch()
        (project / "last").touch()
    with plan.turn("only look"):
        plan.run(["ls"])
    (project / "after").touch()

    turn = plan.turns()[0]
    names = ["direct", "last", "run", "written"]
    assert turn.prompt.startswith("add things")
    assert "hunter2" not in turn.prompt
    assert command("log")["turns"][0]["step_ids"] == turn.step_ids
    assert changed(plan.diff(steps=turn)) == [("added", name) for name in names]
    assert changed(plan.undo_turn()) == [("deleted", name) for name in names]
    assert sorted(path.name for path in project.iterdir()) == ["after", "app.py", "before"]
    assert plan.turns()[0].is_undone


def test_a_step_saves_its_work_even_if_it_fails_and_may_close_the_plan(plan):
    def fail():
        with plan.step("edit"):
            plan.write_text("a", "a")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert plan.get_checkpoint("@").label == "edit"
    with plan.turn("finish"), plan.step("apply"):
        plan.apply()
    assert plan.info().status == "applied"


@pytest.mark.anyio
async def test_overlapping_turns_and_what_a_fork_saves_are_one_turn(plan):
    async def run(name):
        async with plan.aio.turn(name):
            await plan.aio.run(["touch", name])
            await plan.aio.write_text(f"{name}.txt", "")
            await (await plan.aio.fork()).discard()

    await asyncio.gather(run("a"), run("b"))
    assert len(plan.turns()) == 1
    assert len(plan.undo_turn().changes) == 4
    assert plan.diff().changes == []


def test_a_turn_keeps_its_steps_through_a_revert_and_a_forks_apply(plan):
    with plan.turn("work"), plan.fork() as fork:
        mistake = plan.run("touch mistake").checkpoint
        plan.write_text("a", "")
        plan.revert(mistake)
        plan.write_text("b", "")
        fork.write_text("merged", "")
        fork.apply(into=plan)
    assert changed(plan.undo_turn()) == [("deleted", "a"), ("deleted", "b")]
    assert changed(plan.diff()) == [("added", "merged")]
