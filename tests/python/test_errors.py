"""Errors, and arguments that are wrong."""

import logging
import pickle
import re

import pytest
from support import ROOT

import retake


def test_each_kind_of_the_librarys_has_a_class():
    source = (ROOT / "crates/sandbox-core/src/error.rs").read_text()
    variants = re.findall(r"^    (\w+),$", source.split("enum ErrorKind")[1].split("\n}")[0], re.M)
    kinds = {re.sub(r"(?<=.)(?=[A-Z])", "_", variant).lower() for variant in variants}
    classes = [getattr(retake, name) for name in retake.__all__ if name.endswith("Error")]
    assert {error.kind for error in classes} == kinds | {"error", "command"}


def test_an_error_has_its_hint_and_conflicts_in_another_process_too(plan, project):
    plan.write_text("app.py", "ours\n")
    (project / "app.py").write_text("theirs\n")
    with pytest.raises(retake.ConflictError) as raised:
        plan.apply()
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, retake.ConflictError)
    assert [conflict.path for conflict in error.conflicts] == ["app.py"]
    assert '`prefer="sandbox"`' in error.hint
    assert "retake plan" not in error.hint
    assert error.hint in str(error)


def test_a_conflict_that_leaves_the_block_says_how_to_go_on(project):
    def work():
        with retake.sandbox(".") as plan:
            plan.write_text("app.py", "ours\n")
            (project / "app.py").write_text("theirs\n")
            plan.apply()

    with pytest.raises(retake.ConflictError, match="has discarded") as raised:
        work()
    assert "still active" not in str(raised.value)
    eval(re.search(r"`(retake\..*?)`", raised.value.hint)[1]).apply(prefer="sandbox")
    assert (project / "app.py").read_text() == "ours\n"


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda plan: retake.sandbox("missing"), retake.NotFoundError, "missing"),
        (
            lambda plan: retake.sandbox(".", outside="captur"),
            retake.InvalidInputError,
            "mean `capture`",
        ),
        (
            lambda plan: retake.sandbox(".", strategy="overlai"),
            retake.InvalidInputError,
            "`overlay`",
        ),
        (
            lambda plan: retake.sandbox(".", publish=[80]),
            retake.InvalidInputError,
            'network="private"',
        ),
        (lambda plan: retake.open_plan("nobody"), retake.NotFoundError, "nobody"),
        (lambda plan: retake.install_hook("emacs"), retake.InvalidInputError, "claude"),
        (lambda plan: plan.rollback("never"), retake.NotFoundError, "never"),
        (lambda plan: plan.apply(prefer="mine"), retake.InvalidInputError, "sandbox, original"),
        (lambda plan: plan.checkpoint("base"), retake.InvalidInputError, "first checkpoint"),
        (lambda plan: plan.sql("SELECT 1"), retake.UnsupportedError, "no database"),
        (lambda plan: plan.run(["no-such-program"]), retake.NotFoundError, "no-such-program"),
        (lambda plan: plan.spawn(["no-such-program"]), retake.NotFoundError, "no-such-program"),
        (lambda plan: retake.sandbox([".", "db"]), TypeError, "argument of its own"),
        (lambda plan: plan.run("true", env={"A": 1}), TypeError, "env.'A'.` must be a str"),
        (lambda plan: plan.run([]), ValueError, "empty"),
        (lambda plan: plan.run(["echo", "\0"]), ValueError, "null byte"),
        (lambda plan: plan.run("true", timeout=float("nan")), ValueError, "above 0"),
        (lambda plan: plan.run("true", env={"A=": ""}), ValueError, "variable"),
        (lambda plan: plan.run("true", shell=True), TypeError, "no option `shell`"),
        (lambda plan: plan.write_bytes("a", 3), TypeError, "bytes-like"),
        (lambda plan: plan.diff("base", steps="@"), ValueError, "either"),
        (lambda plan: plan.undo(confirmed=plan.discard()), ValueError, "dry run"),
        (lambda plan: (plan.discard(), plan.run("true")), retake.ClosedError, "discarded"),
    ],
)
def test_bad_input_is_named(plan, call, kind, message):
    with pytest.raises(kind, match=message):
        call(plan)


def test_a_notice_is_logged(project, caplog):
    (project / "db.sqlite3").touch()
    (project / "retake.toml").write_text('[[resource]]\nlocation = "sqlite:db.sqlite3"\n')
    with caplog.at_level(logging.WARNING, "retake"), retake.sandbox():
        assert "are not covered, since retake.toml lists no directory" in caplog.text
