#!/usr/bin/env python3
"""Prints the list of the functions that an ordinary run uses, for frontends/cli/hot-functions.txt.

It takes a `dist` binary that has its symbols, puts a breakpoint on every function of a copy, and
has that copy do a scripted task. Sampling would miss the functions that run only once, and each of
those costs as much memory as any other. It needs x86-64 Linux, git and readelf.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CALLS = [
    ("list_files", {}),
    ("read_file", {"path": "notes.txt"}),
    ("edit_file", {"path": "notes.txt", "old_str": "one", "new_str": "two"}),
    ("run_command", {"command": "printf %s done"}),
    ("run_command", {"command": "cat notes.txt"}),
]
# Longer names would make the list longer, and the code that it covers hardly smaller.
NAME_LENGTH = 48
BREAKPOINT = 0xCC
TRACEME, PEEKUSER, POKEUSER, CONTINUE, DETACH, SETOPTIONS = 0, 3, 6, 7, 17, 0x4200
FOLLOW_FORKS_THREADS_AND_EXECS, EXEC_EVENT, ALL_CHILDREN = 0x1E, 4, 0x40000000
INSTRUCTION_POINTER = 16 * 8

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Model(BaseHTTPRequestHandler):
    """Makes each of CALLS, and then answers."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        step = sum(message["role"] == "tool" for message in request["messages"])
        choice = {"delta": {"content": "Done."}, "finish_reason": "stop"}
        if step < len(CALLS):
            function = {"name": CALLS[step][0], "arguments": json.dumps(CALLS[step][1])}
            call = {"index": 0, "id": f"call_{step}", "function": function}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 10}
        body = f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(f"{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def functions(binary: Path) -> tuple[dict[int, str], int]:
    """Each function's name by its address, and how far an address is from its place in the file."""
    listing = subprocess.check_output(["readelf", "-WSs", binary], text=True)
    rows = [line.split() for line in listing.splitlines()]
    defined = [row for row in rows if len(row) == 8 and row[3] == "FUNC" and row[6] != "UND"]
    text = re.search(r" \.text +PROGBITS +(\w+) (\w+)", listing)
    if not defined or not text:
        sys.exit(f"{binary} has no symbols; build it with -C strip=none")
    return {int(row[1], 16): row[7] for row in defined}, int(text[1], 16) - int(text[2], 16)


def trace(process: int, first_bytes: dict[int, bytes]) -> set[int]:
    """Returns the addresses that a stopped process, its threads and its forks come to."""
    os.waitpid(process, 0)
    base = int(Path(f"/proc/{process}/maps").read_text().split("-")[0], 16)
    ptrace(SETOPTIONS, process, 0, FOLLOW_FORKS_THREADS_AND_EXECS)
    ptrace(CONTINUE, process, 0, 0)
    reached = set()
    while True:
        thread, status = os.waitpid(-1, ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            if thread != process:
                continue
            if status != 0:
                sys.exit("the task failed")
            return reached
        event, stop = status >> 16, os.WSTOPSIG(status)
        if stop == signal.SIGTRAP and not event:
            address = ptrace(PEEKUSER, thread, INSTRUCTION_POINTER, 0) - 1
            reached.add(address - base)
            with open(f"/proc/{thread}/mem", "wb", buffering=0) as memory:
                os.pwrite(memory.fileno(), first_bytes[address - base], address)
            ptrace(POKEUSER, thread, INSTRUCTION_POINTER, address)
        passed_on = 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop
        ptrace(DETACH if event == EXEC_EVENT else CONTINUE, thread, 0, passed_on)


def stem(name: str) -> str:
    """The start of a name, without the parts that differ between compilers."""
    if name.startswith("_R"):
        return "_R"  # The standard library.
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h", name)[:NAME_LENGTH]


def main(binary: Path, scratch: Path) -> None:
    names, shift = functions(binary)
    code = bytearray(binary.read_bytes())
    first_bytes = {address: bytes([code[address - shift]]) for address in names}
    for address in names:
        code[address - shift] = BREAKPOINT
    copy, home, project = scratch / "clat", scratch / "home", scratch / "project"
    copy.write_bytes(code)
    copy.chmod(0o755)
    home.mkdir()
    project.mkdir()
    (project / "notes.txt").write_text("one\n")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@a commit -qm Start"
    subprocess.run(commit, shell=True, cwd=project, check=True)

    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{model.server_port}/v1"
    variables = {"PATH": os.environ["PATH"], "HOME": home, "CLAT_BASE_URL": url}
    reached: set[int] = set()
    # A first run sets the storage root up, and a later one reads it.
    for _ in range(2):
        (project / "notes.txt").write_text("one\n")
        clat = subprocess.Popen(
            [copy, "exec", "--trust", "--yes", "Do the task."],
            cwd=project,
            env=variables | {"CLAT_MODEL": "scripted", "CLAT_API_KEY": "a-key-to-mask"},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            # One system call, which needs no lock that the model's thread could hold.
            preexec_fn=lambda: ptrace(TRACEME, 0, 0, 0),  # noqa: PLW1509
        )
        reached |= trace(clat.pid, first_bytes)
    print(*sorted({stem(names[address]) for address in reached}), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: hot_functions.py BINARY")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        main(Path(sys.argv[1]), Path(folder))
