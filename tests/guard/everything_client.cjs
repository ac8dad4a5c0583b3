// Uses every feature of server-everything through the TypeScript SDK's client, and prints what it saw.
// Its arguments are the command that starts the server, or a guard of it.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const types = require("@modelcontextprotocol/sdk/types.js");

const CALLS = [
  ["echo", { message: "half \ud83d, whole 😀, \u0000 and \\ud83d" }],
  ["echo", { message: 7 }],
  ["no-such-tool", {}],
  ["get-annotated-message", { messageType: "error", includeImage: true }],
  ["get-env", {}],
  ["get-resource-links", { count: 3 }],
  ["get-resource-reference", { resourceType: "Text", resourceId: 1 }],
  ["get-structured-content", { location: "Chicago" }],
  ["get-sum", { a: 0.1, b: 1e21 }],
  ["get-tiny-image", {}],
  ["gzip-file-as-resource", { name: "a.gz", data: "data:text/plain;base64,aGk=", outputType: "resource" }],
  ["trigger-long-running-operation", { duration: 0.6, steps: 3 }],
  ["get-roots-list", {}],
  ["trigger-elicitation-request", {}],
  ["trigger-sampling-request", { prompt: "hello", maxTokens: 5 }],
  ["toggle-simulated-logging", {}],
  ["toggle-simulated-logging", {}],
  ["toggle-subscriber-updates", {}],
  ["toggle-subscriber-updates", {}],
];

async function main(command, ...args) {
  const capabilities = { roots: { listChanged: true }, elicitation: { form: {} }, sampling: {} };
  const client = new Client({ name: "typescript", version: "1" }, { capabilities });
  const seen = { calls: [], progress: [], forms: [], samplings: [] };
  const outcome = (promise) => promise.catch(({ code, message }) => ({ code, message }));
  const heard = (schema, wanted) =>
    new Promise((resolve) =>
      client.setNotificationHandler(schema, ({ params }) => wanted(params) && resolve(params)),
    );
  client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///notes", name: "notes" }] }));
  client.setRequestHandler(types.ElicitRequestSchema, ({ params }) => {
    seen.forms.push(params);
    return { action: "accept", content: { name: "Ada", integer: 3, number: 1.5, check: true } };
  });
  client.setRequestHandler(types.CreateMessageRequestSchema, ({ params }) => {
    seen.samplings.push(params);
    return { role: "assistant", model: "none", content: { type: "text", text: "hi" } };
  });
  const logged = heard(types.LoggingMessageNotificationSchema, ({ data }) => /Roots updated/.test(data));
  const updated = heard(types.ResourceUpdatedNotificationSchema, () => true);
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  seen.logged = await logged;

  seen.server = [client.getServerVersion(), client.getInstructions()];
  seen.capabilities = client.getServerCapabilities();
  seen.tools = (await client.listTools()).tools;
  seen.prompts = await client.listPrompts();
  seen.resources = await client.listResources();
  seen.templates = await client.listResourceTemplates();
  const { uri } = seen.resources.resources[0];
  const completing = { type: "ref/prompt", name: "completable-prompt" };
  seen.replies = [
    await client.ping(),
    await client.setLoggingLevel("debug"),
    await client.readResource({ uri }),
    await outcome(client.readResource({ uri: "demo://nothing" })),
    await client.getPrompt({ name: "args-prompt", arguments: { city: "half \ud83d" } }),
    await outcome(client.getPrompt({ name: "nothing" })),
    await client.complete({ ref: completing, argument: { name: "department", value: "E" } }),
    await client.subscribeResource({ uri }),
  ];
  for (const [name, given] of CALLS) {
    // The client drops progress that arrives along with the result, as the last may.
    const onprogress = (news) => news.progress < news.total && seen.progress.push(news);
    const result = await outcome(client.callTool({ name, arguments: given }, undefined, { onprogress }));
    seen.calls.push([name, result]);
  }
  seen.updated = await updated;
  await client.close();
  console.log(JSON.stringify(seen));
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
