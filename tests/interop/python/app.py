"""A plugin in Python. An `Err` from an import passes through as the tool's error."""

import json

from wit_world import exports
from wit_world.imports import files
from wit_world.imports.types import Reply

SHOUT = {
    "name": "shout",
    "description": "Put a file in capitals.",
    "effect": "write",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
    },
}


def changes(arguments: str) -> list[files.Change]:
    path = json.loads(arguments)["path"]
    contents = files.read(path)
    return [files.Change_Write(files.Write(path, contents.revision, contents.bytes.upper()))]


class Describe(exports.Describe):
    def describe(self) -> str:
        return json.dumps({"tools": [SHOUT]})


class Tools(exports.Tools):
    def prepare(self, name: str, arguments: str) -> None:
        files.propose(changes(arguments))

    def call(self, name: str, arguments: str) -> Reply:
        files.commit(changes(arguments))
        return Reply("Shouted.", None, [], None, None)
