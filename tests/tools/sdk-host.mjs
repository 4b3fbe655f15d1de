// The official TypeScript SDK as the gateway's host. Usage: sdk-host.mjs MCPX URL TOKEN
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [command, url, token] = process.argv.slice(2);
const options = { requestInit: { headers: { authorization: `Bearer ${token}` } } };
const transports = {
  stdio: new StdioClientTransport({ command, args: ["serve"], env: process.env }),
  http: new StreamableHTTPClientTransport(new URL(url), options),
  sse: new SSEClientTransport(new URL(url), options),
};

for (const [name, transport] of Object.entries(transports)) {
  const client = new Client({ name: "host", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
  await client.connect(transport);
  const call = async (tool) => (await client.callTool({ name: "mcpx_call", arguments: { tool } })).content[0].text;
  const { tools } = await client.listTools();
  const simple = await call("it.test_simple_text");
  const answered = await call("it.test_streaming_elicitation");
  console.log(name, `${tools.length}`, simple, answered.match(/"name": "(\w+)"/)[1]);
  await client.close();
}
