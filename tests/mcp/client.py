"""Drives `retake mcp` in a project that has `f` and `app.db`. The argument names a case."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

# The limits belong to this user namespace, and to nothing outside it.
WITHOUT_NAMESPACES = [
    *["unshare", "-Ur", "sh", "-ec"],
    'for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec "$@"',
    "sh",
]
WITHOUT_LANDLOCK = [
    *["strace", "-f", "-qq", "-o", "../trace", "-e", "trace=landlock_create_ruleset"],
    *["-e", "inject=landlock_create_ruleset:error=ENOSYS"],
]


def server(*arguments, under=(), **options):
    words = [*under, "retake", "mcp", *arguments]
    parameters = StdioServerParameters(
        command=words[0], args=words[1:], env=dict(os.environ)
    )
    return Client(parameters, **options)


def retake(*arguments):
    return json.loads(subprocess.check_output(["retake", *arguments, "--json"]))


async def call(client, tool, **arguments):
    """The client checks each result against the tool's output schema."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refused(client, tool, **arguments):
    """An error has no structured content, which would break the output schema."""
    result = await client.call_tool(tool, arguments)
    assert result.is_error and result.structured_content is None, result
    return json.loads(result.content[0].text)["error"]


def paths(result):
    return [change["path"] for change in result["changes"]]


async def life_cycle():
    async with server(".", "app.db", "--allow-apply") as client:
        plan = await call(client, "new_plan", name="p")
        assert plan == retake("plan", "show", "p") | {"truncated": False}
        ran = await call(client, "exec", plan="p", command="echo new | tee f; exit 3")
        assert (ran["exit_code"], ran["stdout"], paths(ran)) == (3, "new\n", ["f"])
        sql = "INSERT INTO t VALUES (7); SELECT * FROM t"
        assert (await call(client, "sql", plan="p", sql=sql))["rows"] == [[7]]
        await call(client, "checkpoint", plan="p", label="good")
        await call(client, "exec", plan="p", command=["rm", "f"])
        back = await call(client, "rollback", plan="p", checkpoint="good", paths=["f"])
        assert paths(back) == ["f"]
        for tool, flags in [("log", []), ("diff", ["--patch"])]:
            printed = retake("plan", tool, "p", *flags)
            for change in printed.get("changes", []):
                for field in ["hunks", "changed_rows"]:
                    change.pop(field, None)
            assert await call(client, tool, plan="p") == printed | {"truncated": False}
        between = {"from": ran["checkpoint_id"], "to": "good"}
        assert paths(await call(client, "diff", plan="p", **between)) == ["t"]
        fork = await call(client, "fork", plan="p", checkpoint="good")
        assert (await call(client, "discard", plan="p"))["status"] == "discarded"
        Path("f").write_text("mine\n")
        conflict = await refused(client, "apply", plan=fork["id"])
        assert conflict["conflicts"][0]["path"] == "f"
        await call(client, "apply", plan=fork["id"], prefer="sandbox")
        assert Path("f").read_text() == "new\n"


async def schemas_and_hints():
    async with server() as client:
        tools = (await client.list_tools()).tools
        assert all(tool.description and tool.output_schema for tool in tools)
        names = "new_plan exec sql checkpoint log diff rollback fork discard ps kill ports"
        assert [tool.name for tool in tools] == names.split()
        reading = [tool.name for tool in tools if tool.annotations.read_only_hint]
        assert reading == ["log", "diff", "ps", "ports"]
        harmful = [tool.name for tool in tools if tool.annotations.destructive_hint]
        assert harmful == ["exec", "sql", "rollback", "discard", "kill"]
        assert tools[1].input_schema["required"] == ["plan", "command"]
        await call(client, "new_plan", name="p")
        [outcome] = await asyncio.gather(
            client.call_tool("apply", {"plan": "p"}), return_exceptions=True
        )
        assert "there is no tool" in str(outcome)
        assert retake("plan", "show", "p")["status"] == "active"


async def reach():
    other = Path("../other").resolve()
    other.mkdir()
    hidden = retake("plan", "new", str(other), "--name", "theirs")["id"]
    retake("plan", "new", "--in-place", "--name", "live")
    retake("plan", "new", "--strategy", "none", "--name", "bare")
    async with server() as client:
        for plan in ["theirs", hidden, "live", "bare", "unknown"]:
            error = await refused(client, "exec", plan=plan, command="touch f")
            assert error["kind"] == "not_found" and hidden not in error["hint"]
        await refused(client, "new_plan", resources=[str(other)])
        await call(client, "new_plan", name="p")
        await refused(client, "diff", plan="p", **{"from": "theirs:base"})
        await refused(client, "diff", plan="p", paths=[str(other)])
        for command in [f"touch {other}/new", "touch g; retake plan apply p"]:
            assert (await call(client, "exec", plan="p", command=command))["exit_code"]
        for verb in ["discard theirs", "purge theirs", "rollback theirs base", "new"]:
            command = f"retake plan {verb} --yes"
            ran = await call(client, "exec", plan="p", command=command)
            assert ran["exit_code"] and "Leave that command" in ran["stderr"]
        assert retake("plan", "show", "theirs")["status"] == "active"
        assert not list(other.iterdir()) and not Path("g").exists()
    async with server("--allow-write", str(other)) as client:
        await call(client, "exec", plan="p", command=f"touch {other}/new")
        assert (other / "new").exists()


async def surroundings():
    secret, tool = Path.home() / "secret", Path.home() / "tool"
    secret.write_text("key")
    retake("plan", "new", "--name", "open", "--hide", str(secret))
    retake("plan", "new", "--name", "shown", "--outside", "capture")
    flags = ["--outside", "capture", "--hide", str(secret), "--allow-apply"]
    async with server(*flags) as client:
        for plan in ["open", "shown"]:
            error = await refused(client, "exec", plan=plan, command="true")
            assert error["kind"] == "not_found"
        await call(client, "new_plan", name="p")
        command = "touch ~/tool; sleep 100 >/dev/null 2>&1 & cat ~/secret"
        ran = await call(client, "exec", plan="p", command=command, label="made")
        assert (ran["stdout"], paths(ran), tool.exists()) == ("", [str(tool)], False)
        running = (await call(client, "ps", plan="p"))["processes"]
        killed = (await call(client, "kill", plan="p"))["processes"]
        assert [it["pid"] for it in killed] == [running[0]["pid"]]
        assert (await call(client, "ports", plan="p"))["ports"] == []
        await call(client, "rollback", plan="p", checkpoint="base")
        await call(client, "rollback", plan="p", checkpoint="made", paths=[str(tool)])
        await call(client, "apply", plan="p")
        assert tool.exists()


async def bounds():
    async with server(".", "app.db") as client:
        await call(client, "new_plan", name="p")
        flood = "seq 2000000; for n in $(seq 500); do seq 9000 > $n; done"
        rows = "WITH n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT 9999)"
        results = [
            await call(client, "exec", plan="p", command=flood),
            await call(client, "diff", plan="p"),
            await call(client, "sql", plan="p", sql=f"{rows} SELECT i FROM n"),
            await call(client, "log", plan="p", limit=1),
        ]
        for result in results:
            assert result["truncated"] and len(json.dumps(result)) < 40_000
        assert results[0]["stdout"].endswith("1999999\n2000000\n")
        assert results[3]["checkpoints"][0]["id"] == results[0]["checkpoint_id"]


async def what_is_cut():
    async with server(".", "app.db") as client:
        await call(client, "new_plan", name="p")
        many = "for n in $(seq 300); do touch $(printf %0200d $n); done"
        command = f"{many}; seq 100000 | tee /dev/stderr"
        ran = await call(client, "exec", plan="p", command=command)
        assert ran["stdout"].endswith("\n100000\n") and len(ran["stdout"]) > 8000
        ran = await call(client, "exec", plan="p", command="head -c 9999 /dev/zero; id")
        assert "uid=" in ran["stdout"]
        for number in range(30):
            await call(client, "checkpoint", plan="p", label=f"{number} {'x' * 999}")
        log = await call(client, "log", plan="p")
        assert len(log["checkpoints"]) < 30
        assert log["checkpoints"][-1]["id"] == log["head_checkpoint_id"]
        wide = ", ".join(["hex(zeroblob(9))"] * 40)
        sql = f"WITH n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT 99) SELECT {wide} FROM n"
        table = await call(client, "sql", plan="p", sql=sql)
        assert len(table["columns"]) == len(table["rows"][0]) == 40 > len(table["rows"])
        blob = await call(client, "sql", plan="p", sql="SELECT zeroblob(30000)")
        assert set(base64.b64decode(blob["rows"][0][0]["base64"], validate=True)) == {0}


async def endless_sql():
    endless = "WITH n(i) AS (VALUES (1) UNION ALL SELECT i FROM n) SELECT max(i) FROM n"
    writing = f"INSERT INTO t SELECT * FROM ({endless})"
    for strategy, sql in [("snapshot", writing), ("transaction_rollback", endless)]:
        async with server("app.db", "--strategy", strategy) as client:
            plan = (await call(client, "new_plan"))["id"]
            error = await refused(client, "sql", plan=plan, sql=sql, timeout_seconds=1)
            assert "its time ran out" in error["message"]
            sql = "INSERT INTO t VALUES (7); SELECT * FROM t"
            assert (await call(client, "sql", plan=plan, sql=sql))["rows"] == [[7]]
            await call(client, "discard", plan=plan)


async def timeouts_and_errors():
    async with server() as client:
        await call(client, "new_plan", name="p")
        slow = "echo begun | tee f; sleep 100"
        ran = await call(client, "exec", plan="p", command=slow, timeout_seconds=2)
        assert (ran["timed_out"], ran["stdout"], paths(ran)) == (True, "begun\n", ["f"])
        ran = await call(client, "exec", plan="p", command="sleep 3 & cat; echo done")
        assert (ran["timed_out"], ran["stdout"]) == (False, "done\n")
        assert (await refused(client, "exec", plan="p"))["kind"] == "invalid_input"
        error = await refused(client, "exec", plan="p", command=[])
        assert "--no-strict" not in error["hint"]
        error = await refused(client, "rollback", plan="p", checkpoint="typo")
        assert "base" in error["hint"]


async def older_protocol():
    async with server(mode="legacy") as client:
        assert (await call(client, "new_plan"))["status"] == "active"


async def without_confinement():
    retake("plan", "new", "--name", "p", "--strategy", "filesystem_copy")
    bare = WITHOUT_NAMESPACES + WITHOUT_LANDLOCK
    async with server(under=bare) as client:
        error = await refused(client, "exec", plan="p", command="touch g")
        assert "`retake mcp` with `--no-strict`" in error["hint"], error
    async with server("--no-strict", "--no-network", under=bare) as client:
        error = await refused(client, "exec", plan="p", command="touch g")
        assert "`retake mcp` without `--no-network`" in error["hint"], error
    async with server("--no-strict", under=bare) as client:
        assert paths(await call(client, "exec", plan="p", command="touch g")) == ["g"]


async def notices():
    retake("plan", "new", "--name", "p", "--strategy", "filesystem_copy")
    async with server("--no-strict", under=WITHOUT_NAMESPACES) as client:
        ran = await call(client, "exec", plan="p", command="true")
        assert "runs at the sandbox's own path" in ran["notices"][0], ran


asyncio.run(globals()[sys.argv[1]]())
print("passed")
