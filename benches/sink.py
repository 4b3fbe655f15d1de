"""An MCP server that does next to no work, so that a benchmark measures only mcpx. Usage: sink.py TOOLS [WORD]"""

import json
import re
import sys
from typing import Any

nested: dict[str, Any] = {"properties": {"a": {"type": "string"}}}
for _ in range(20):
    nested = {"allOf": [nested], "unevaluatedProperties": False}
plain = {"type": "object", "properties": {"n": {"type": "integer"}, "a": {}}}
tools = [{"name": name, "inputSchema": plain} for name in ("take", "give")]
tools += [{"name": "nested", "inputSchema": nested}]
tools += [{"name": f"t{n}", "description": "words " * 80, "inputSchema": plain} for n in range(int(sys.argv[1]))]
RESULTS = {
    b"initialize": json.dumps({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}).encode(),
    b"tools/list": json.dumps({"tools": tools}).encode(),
}

for line in sys.stdin.buffer:
    # The id and the method are at one end of the line, so large arguments are never parsed.
    ends = line[:200] + line[-200:]
    number, method = re.search(rb'"id":(\d+)', ends), re.search(rb'"method":"([^"]+)"', ends)
    if number and method:
        text = b"x" * (32 << 20) if b'"give"' in ends else b"taken"
        result = RESULTS.get(method[1]) or b'{"content":[{"type":"text","text":"%b"}]}' % text
        sys.stdout.buffer.write(b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (number[1], result))
        sys.stdout.buffer.flush()
