"""A server with all that must pass through a guard. `old` keeps it to protocol 2025-11-25."""

import sys

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged, event_to_notification

OLD = sys.argv[1] == "old"
FORM = {"type": "object", "properties": {"colour": {"type": "string"}}}
bus = InMemorySubscriptionBus()


async def list_tools(ctx, params):
    name = "ask" if params and params.cursor else "stir"
    tool = {"name": name, "inputSchema": {"type": "object"}, "_meta": {"x/y": [1, None]}}
    return types.ListToolsResult(tools=[tool], next_cursor="2" if name == "stir" else None)


async def call_tool(ctx, params):
    if params.name == "stir":
        await ctx.session.report_progress(1, 2, "half")
        await ctx.session.send_log_message("warning", "stirred")
        for event in (ToolsListChanged(), ResourceUpdated("note://a")):
            if OLD:
                await ctx.session.send_notification(event_to_notification(event, {}))
            await bus.publish(event)
        return types.CallToolResult(content=[types.TextContent(text=ctx.meta["x/trace"])])
    if params.name == "roots":
        if not params.input_responses:
            return types.InputRequiredResult(input_requests={"q": types.ListRootsRequest()})
        [root] = params.input_responses["q"].roots
        return types.CallToolResult(content=[types.TextContent(text=str(root.uri))])
    form = types.ElicitRequestFormParams(message="sagas guard: allow?", requested_schema=FORM)
    if OLD:
        answer = await ctx.session.elicit_form(form.message, FORM)
    elif params.input_responses:
        answer = params.input_responses["q"]
    else:
        return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=form)})
    return types.CallToolResult(content=[types.TextContent(text=answer.content["colour"])])


def always(result):
    async def handle(ctx, params):
        return result

    return handle


async def main():
    note = types.TextResourceContents(uri="note://a", text="hello")
    greeting = types.PromptMessage(role="user", content=types.TextContent(text="hi"))
    server = Server(
        "rich",
        instructions="Stir well.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=always(
            types.ListResourcesResult(resources=[types.Resource(uri="note://a", name="a")])
        ),
        on_read_resource=always(types.ReadResourceResult(contents=[note])),
        on_subscribe_resource=always(types.EmptyResult()),
        on_subscriptions_listen=ListenHandler(bus),
        on_list_prompts=always(types.ListPromptsResult(prompts=[types.Prompt(name="greet")])),
        on_get_prompt=always(types.GetPromptResult(messages=[greeting])),
    )
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as streams:
        if OLD:
            await serve_loop(server, *streams, lifespan_state={}, init_options=options)
        else:
            await server.run(*streams, options)


anyio.run(main)
