"""Uses the runtime through the official SDK, and prints what it saw as JSON.

The arguments are the SDK's connect mode, a script to edit, and a URL or a command.
"""

import json
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters, types


async def main(mode, script, *target):
    server = target[0] if target[0].startswith("http") else StdioServerParameters(command="env", args=list(target))
    asked, changed = [], anyio.Event()

    async def elicit(_context, form):
        asked.append(form.message)
        return types.ElicitResult(action="decline" if "no" in form.message else "accept", content={})

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with Client(server, mode=mode, elicitation_callback=elicit, message_handler=hear) as client:

        async def names():
            return [tool.name for tool in (await client.list_tools()).tools]

        async def call(name, text):
            result = await client.call_tool(name, {"text": text})
            return [result.content[0].text, result.is_error]

        def edit():
            Path(script).write_text(Path(script).read_text().replace("shout", "yell"))

        seen = {"version": client.protocol_version, "tools": await names()}
        seen["calls"] = [await call("shout", "hi"), await call("write", "yes"), await call("write", "no")]
        if mode == "legacy":
            edit()
            while "yell" not in await names():
                await changed.wait()
                changed = anyio.Event()
        else:
            async with client.listen(tools_list_changed=True) as changes:
                edit()
                async for _ in changes:
                    if "yell" in await names():
                        break
        print(json.dumps({**seen, "asked": asked, "reloaded": await names()}))


anyio.run(main, *sys.argv[1:])
