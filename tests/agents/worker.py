from tests.agents.support import desk_from_environment

app = desk_from_environment(mcp=True).app
