"""Drives `ramet mcp` with the official client, in the project that is the current directory."""

import asyncio
import os
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main() -> None:
    server = StdioServerParameters(command="ramet", args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = {tool.name: tool.input_schema for tool in (await session.list_tools()).tools}
        assert set(tools) == {
            "enter_worktree", "exit_worktree", "create_worktree", "list_worktrees", "diff_worktree", "remove_worktree",
            "list_databases", "snapshot_databases", "rollback_databases", "reset_databases",
            "start_services", "stop_services", "restart_services",
        }
        assert list(tools["enter_worktree"]["properties"]) == ["name", "from"]
        assert tools["exit_worktree"]["required"] == ["action"]

        entered = await session.call_tool("enter_worktree", {"name": "task"})
        path = Path(entered.structured_content["path"])
        assert str(path) in entered.content[0].text and "again" in entered.content[0].text
        assert list(tools["start_services"]["properties"]) == ["name", "service"]
        for tool in ["stop_services", "start_services", "restart_services"]:
            assert (await session.call_tool(tool, {})).structured_content["worktrees"][0]["name"] == "task"
        (path / "notes").write_text("work")
        refused = await session.call_tool("exit_worktree", {"action": "remove"})
        assert refused.is_error and "notes" in refused.content[0].text and path.exists()
        await session.call_tool("exit_worktree", {"action": "remove", "discard_changes": True})
        assert not path.exists()

        idle, busy = [(await session.call_tool("create_worktree", {})).structured_content for _ in range(2)]
        assert idle["name"].startswith("agent-") and idle["ephemeral"]
        (Path(busy["path"]) / "result").write_text("found\n")
        assert len((await session.call_tool("list_worktrees", {})).structured_content["worktrees"]) == 2
        assert "+found" in (await session.call_tool("diff_worktree", {"name": busy["name"]})).structured_content["patch"]
        assert (await session.call_tool("remove_worktree", {"name": idle["name"]})).structured_content["removed"]
        kept = (await session.call_tool("remove_worktree", {"name": busy["name"]})).structured_content
        assert (kept["removed"], kept["path"], kept["branch"]) == (False, busy["path"], busy["branch"])
        await session.call_tool("remove_worktree", {"name": busy["name"], "discard_changes": True})


asyncio.run(main())
