"""A WASI command for the tests. It speaks MCP on its stdin and stdout."""

import json
import sys

from wit_world import exports

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "server", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "words", "inputSchema": {"type": "object"}}]},
}


class Run(exports.Run):
    def run(self) -> None:
        results = {**RESULTS, "tools/call": {"content": [{"type": "text", "text": json.dumps(sys.argv[1:])}]}}
        for line in sys.stdin:
            request = json.loads(line)
            if "id" not in request:
                continue
            reply = {"jsonrpc": "2.0", "id": request["id"]}
            if request["method"] in results:
                reply["result"] = results[request["method"]]
            else:
                reply["error"] = {"code": -32601, "message": "Method not found"}
            print(json.dumps(reply), flush=True)
