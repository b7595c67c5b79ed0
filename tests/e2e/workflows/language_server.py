"""A language server with one of the habits that real ones have. It finds the word BAD."""

import json
import os
import sys
import time

habit = sys.argv[1]
pulls = habit.startswith("pulls")
texts = {}
held_back = []


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n" % len(body) + body)
    sys.stdout.buffer.flush()


def diagnostics(text):
    start = {"line": 0, "character": 0}
    found = {"range": {"start": start, "end": start}, "message": f"Found in {text.strip()}"}
    return [found] if "BAD" in text else []


def changed(document, text):
    texts[document["uri"]] = text
    report = {"uri": document["uri"], "diagnostics": diagnostics(text)}
    if habit == "late-with-versions":
        report["version"] = document["version"]
    held_back.append(report)
    # A late one answers for an edit only once the next has been made.
    if not pulls and len(held_back) > habit.startswith("late"):
        send(method="textDocument/publishDiagnostics", params=held_back.pop(0))


if habit == "crashes":
    sys.exit("No compiler was found")
if habit == "deaf":
    time.sleep(6073)
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method, params = message.get("method"), message.get("params")
    if method == "initialize":
        print("Starting " * 20_000, file=sys.stderr)
        offered = {"textDocumentSync": 1, "hoverProvider": True, "diagnosticProvider": pulls}
        send(id=message["id"], result={"capabilities": offered})
        send(id=0, method="workspace/configuration", params={"items": [{}]})
    elif method == "textDocument/didOpen":
        changed(params["textDocument"], params["textDocument"]["text"])
    elif method == "textDocument/didChange":
        changed(params["textDocument"], params["contentChanges"][0]["text"])
    elif method == "textDocument/hover":
        can_write = os.access(".", os.W_OK)
        send(id=message["id"], result={"contents": f"{texts[params['textDocument']['uri']]} {can_write=}"})
    elif method == "textDocument/diagnostic" and habit == "pulls-and-dies":
        sys.exit("Out of memory")
    elif method == "textDocument/diagnostic" and pulls:
        items = diagnostics(texts[params["textDocument"]["uri"]])
        send(id=message["id"], result={"kind": "full", "items": items})
    elif method and ("id" in message or method == "textDocument/didSave"):
        sys.exit(f"{method} was never offered")
