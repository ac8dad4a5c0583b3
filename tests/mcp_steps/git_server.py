"""Two tools with the names, arguments and replies of mcp-server-git's, on real git."""

import subprocess

from mcp.server.mcpserver import MCPServer

server = MCPServer("git")


def git(repo, *words):
    who = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", repo, *who, *words], text=True).strip()


@server.tool(structured_output=False)
def git_diff_staged(repo_path: str) -> str:
    return f"Staged changes:\n{git(repo_path, 'diff', '--cached')}"


@server.tool(structured_output=False)
def git_commit(repo_path: str, message: str) -> str:
    git(repo_path, "commit", "-m", message)
    return f"Changes committed successfully with hash {git(repo_path, 'rev-parse', 'HEAD')}"


if __name__ == "__main__":
    server.run()
