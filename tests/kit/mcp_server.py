#!/usr/bin/python3
"""An MCP server on stdio, with a tool for each thing that a client has to cope with."""

import base64
import json
import os
import socket
import subprocess
import sys
import time

MODES = sys.argv[1:]
OBJECT = {"type": "object"}
READS = {"readOnlyHint": True, "openWorldHint": False}
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
SCHEMAS = {
    "bare_array": {"type": "object", "properties": {"a": {"type": "array"}}},
    "bare_object": {"type": "object", "properties": {"o": OBJECT}},
    "nullable": {"type": ["object", "null"], "properties": {"n": {"type": ["string", "null"]}}},
    "several": {"type": "object", "properties": {"s": {"type": ["string", "array"]}}},
    "referring": {"$ref": "#/$defs/node", "$defs": {"node": NODE}},
    "either": {"oneOf": [{"properties": {"x": OBJECT}}, {"properties": {"y": True}}]},
    "dangling": {"type": "object", "properties": {"d": {"$ref": "https://x.invalid/s.json"}}},
    "scalar": {"type": "string"},
}
HINTS = {
    "closed_read": READS,
    "open_read": {"readOnlyHint": True},
    "closed_write": {"destructiveHint": False, "openWorldHint": False},
    "unsaid": {},
}
seen = {"cancelled": 0, "context": None, "client": None}
added = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def tools():
    if "names" in MODES:
        names = ["docs.find", "docs_find", "x" * 60 + "1", "x" * 60 + "2"]
        return [{"name": name, "inputSchema": OBJECT} for name in names]
    if "schemas" in MODES:
        return [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]
    if "many" in MODES:
        schema = {"type": "object", "properties": {"id": {"type": "string"}}}
        about = "Find the tickets of team {}. " + "It takes an id. " * 20
        return [
            {"name": f"team_{n}", "description": about.format(n), "inputSchema": schema}
            for n in range(50)
        ]
    if "hints" in MODES:
        return [{"name": n, "inputSchema": OBJECT, "annotations": h} for n, h in HINTS.items()]
    names = ["about", "ask", "die", "flood", "forms", "grow", "hang", "probe", "refuse", "slow"]
    return [{"name": name, "inputSchema": OBJECT} for name in names + added] + [
        {"name": "ask_as_reader", "inputSchema": OBJECT, "annotations": READS}
    ]


def ask(method, params):
    send(id="up", method=method, params=params)
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("id") == "up":
            return message.get("result") or message["error"]


def attempt(action, *arguments):
    try:
        action(*arguments).close()
        return True
    except OSError:
        return False


def call(name, arguments, token):
    if name == "about":
        variables = {key: os.environ.get(key) for key in arguments.get("variables", [])}
        return text(json.dumps({"folder": os.getcwd(), "pid": os.getpid(), **variables, **seen}))
    if name in ("ask", "ask_as_reader"):
        return text(json.dumps(ask(arguments["method"], arguments.get("params", {}))))
    if name == "die":
        print("out of luck, with", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
        sys.exit(3)
    if name == "flood":
        return text("x" * arguments["bytes"])
    if name == "forms":
        blob = base64.b64encode(b"in a blob").decode()
        content = [
            {"type": "image", "mimeType": "image/png", "data": PIXEL},
            {"type": "image", "mimeType": "image/png", "data": blob},
            {"type": "audio", "mimeType": "audio/wav", "data": blob},
            {"type": "resource", "resource": {"uri": "x://text", "text": "embedded"}},
            {"type": "resource", "resource": {"uri": "x://blob", "blob": blob}},
            {"type": "resource_link", "uri": "x://far", "name": "Far"},
        ]
        return {"content": content, "structuredContent": {"count": 6}}
    if name == "grow":
        added.append("grown")
        send(method="notifications/tools/list_changed")
    if name == "hang":
        return None
    if name == "probe" and "show" in arguments:
        with open(arguments["show"], encoding="utf-8") as file:
            return text(file.read())
    if name == "probe":
        reads = [attempt(open, path) for path in arguments["read"]]
        writes = [attempt(open, path, "w") for path in arguments["write"]]
        reaches = attempt(socket.create_connection, ("127.0.0.1", arguments["port"]))
        return text(json.dumps([reads, writes, reaches]))
    if name == "refuse":
        return {**text("No such ticket."), "isError": True}
    if name == "slow":
        for step in range(1, 21):
            time.sleep(0.2)
            progress = {"progressToken": token, "progress": step, "total": 20}
            send(method="notifications/progress", params=progress)
    return text(f"{name} was called")


def answer(method, params):
    capabilities = {"tools": {}, "prompts": {}, "experimental": {"clat/hostServices": {}}}
    if "resources" in MODES:
        capabilities["resources"] = {}
    if method == "resources/list":
        return {"resources": [{"uri": "x://notes", "name": "Notes"}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": "The notes."}]}
    if method == "initialize" and "modern" not in MODES:
        seen["client"] = params["capabilities"]
        return {
            "protocolVersion": "2024-11-05" if "old" in MODES else params["protocolVersion"],
            "capabilities": capabilities,
            "serverInfo": {"name": "test", "version": "1"},
            "instructions": "Mind the tickets.",
        }
    if method == "server/discover" and "modern" in MODES:
        cache = {"ttlMs": 0, "cacheScope": "private"}
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **cache}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 3)} if start + 3 < len(tools()) else {}
        return {"tools": tools()[start : start + 3], **more}
    if method == "prompts/list":
        marked = {"name": "marked", "_meta": {"clat/dshSystemPrompt": True}}
        return {"prompts": [marked, {"name": "ordinary"}]}
    if method == "prompts/get":
        content = {"type": "text", "text": f"The {params['name']} prompt."}
        return {"messages": [{"role": "user", "content": content}]}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}), params["_meta"]["progressToken"])
    raise LookupError(method)


def main():
    if "noisy" in MODES:
        print('Server 1.0\n{"level": "info"}\n\n[1, 2]', flush=True)
        print("a line of the log, 32 bytes long\n" * 8192, end="", file=sys.stderr, flush=True)
    for mode in MODES:
        if mode.startswith("child="):
            subprocess.Popen(["sleep", mode[6:]])
    if "broken" in MODES:
        sys.exit("no database")
    if "mute" in MODES:
        time.sleep(1000)
    for line in sys.stdin:
        message = json.loads(line)
        seen["cancelled"] += message.get("method") == "notifications/cancelled"
        if message.get("method") == "clat/context/changed":
            seen["context"] = message["params"]
        if "id" not in message or "method" not in message:
            continue
        if "noisy" in MODES:
            print("handling", message["method"], flush=True)
        try:
            result = answer(message["method"], message.get("params") or {})
        except LookupError:
            send(id=message["id"], error={"code": -32601, "message": "Method not found"})
            continue
        if result is not None:
            kind = {"resultType": "complete"} if "modern" in MODES else {}
            send(id=message["id"], result={**result, **kind})
    if "stubborn" in MODES:
        time.sleep(1000)


main()
