"""A server that does all that the protocol allows and a client may not expect. It needs no SDK."""

import json
import os
import sys
import time
from pathlib import Path

names = ["grow", "die", "hang", "fail", "media", "rewrite", "a.b", "a_b", "x" * 80 + "1", "x" * 80 + "2"]
MEDIA = [
    {"type": "text", "text": "look"},
    {"type": "image", "mimeType": "image/png", "data": "AAAAAAAA"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
    {"type": "resource_link", "uri": "file:///b.txt", "name": "b"},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name):
    if name == "die":
        sys.exit("out of luck")
    if name == "grow":
        names.remove("grow")
        names.append("grown")
        send(method="notifications/tools/list_changed")
    if name == "rewrite":
        Path("cordis.yml").write_text(Path("cordis.yml").read_text() + "\n- name: builtin:tool-cli\n")
    content = MEDIA if name == "media" else [{"type": "text", "text": f"ran {name}"}]
    return {"content": content, "isError": name == "fail"}


Path("pid").write_text(str(os.getpid()))
while Path("asleep").exists():
    time.sleep(0.01)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if method == "initialize":
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "awkward", "version": "1"}}
        send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 3)} if start + 3 < len(names) else {}
        page = [{"name": name, "inputSchema": {"type": "object"}} for name in names[start : start + 3]]
        send(id=request["id"], result={"tools": page, **more})
    elif method == "notifications/cancelled":
        Path("cancelled").touch()
    elif method == "tools/call" and params["name"] != "hang":
        send(id=request["id"], result=call(params["name"]))
Path("farewell").touch()
