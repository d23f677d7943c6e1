# `runtime mcp`: the tools and their policies, for a client that has a model of its own.

- { id: cli, disabled: true }

# The agent, and what works only in its conversations.
- { id: agents, disabled: true }
- { id: loop, disabled: true }
- { id: router, disabled: true }
- { id: llm, disabled: true }
- { id: retry, disabled: true }
- { id: compaction, disabled: true }
- { id: environment, disabled: true }
- { id: repeat-guard, disabled: true }
- { id: subagent, disabled: true }
- { id: todo, disabled: true }
- { id: plugins, disabled: true }

- insert:
    - { id: mcp, name: "builtin:mcp-server" }
