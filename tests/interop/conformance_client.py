#!/usr/bin/python3
"""The client for the MCP conformance suite: it uses `clat` as a person would."""

import http.server
import json
import os
import pathlib
import pty
import select
import subprocess
import sys
import termios
import threading

CLAT = os.environ["CLAT"]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CALLS = {
    "tools_call": ["add_numbers", '{"a": 2, "b": 3}'],
    "sse-retry": ["test_reconnection"],
}


def clat(*words):
    done = subprocess.run([CLAT, *words], capture_output=True, text=True, input="", check=False)
    print(done.stdout, done.stderr, file=sys.stderr)
    return done.stdout + done.stderr


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        function = {"name": "mcp_s_test_client_elicitation_defaults", "arguments": "{}"}
        delta = {"tool_calls": [{"index": 0, "id": "1", "function": function}]}
        if messages[-1]["role"] == "tool":
            delta = {"content": "Finished."}
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())


def accept_defaults():
    """Forms are the terminal interface's, so this presses Enter in it until the run ends."""
    model = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    os.environ.update(CLAT_BASE_URL=f"http://127.0.0.1:{model.server_port}", CLAT_MODEL="m")
    child, terminal = pty.fork()
    if child == 0:
        termios.tcsetwinsize(0, (40, 100))
        os.environ["TERM"] = "xterm"
        os.execv(CLAT, [CLAT, "--trust", "--mode", "danger-full-access", "Go"])
    screen = b""
    while b"Finished." not in screen:
        if select.select([terminal], [], [], 0.5)[0]:
            screen += os.read(terminal, 65536)
        os.write(terminal, b"\r")
    os.close(terminal)
    os.waitpid(child, 0)


home = pathlib.Path(os.environ["CLAT_HOME"])
home.mkdir()
oauth = {
    "clientId": GIVEN.get("client_id"),
    "clientSecret": GIVEN.get("client_secret"),
    "clientMetadataUrl": "https://conformance-test.local/client-metadata.json",
}
(home / "mcp.json").write_text(json.dumps({"s": {"url": sys.argv[-1], "oauth": oauth}}))
os.environ["BROWSER"] = "curl --silent --location --noproxy localhost,127.0.0.1"

if SCENARIO.startswith("auth/"):
    for _ in range(3):
        wants_login = "clat mcp login" in clat("mcp", "call", "s", "test-tool", "--yes")
        if not wants_login or "Logged in" not in clat("mcp", "login", "s"):
            break
elif SCENARIO.startswith("elicitation"):
    accept_defaults()
elif SCENARIO in CALLS:
    clat("mcp", "call", "s", *CALLS[SCENARIO], "--yes")
else:
    clat("mcp", "list")
