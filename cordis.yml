# The whole program: one plugin for each entry. An entry starts when the services that it imports
# are there, so their order does not matter. While `runtime serve` runs, each save is applied.
# `runtime check` shows what each entry provides, injects and is granted.

- id: sessions
  name: builtin:sessions

- id: persistence
  name: builtin:persistence

- id: prompt
  name: builtin:prompt
  config:
    persona: Use the tools. Be concise.

- id: workspace
  name: builtin:prompt-workspace

- id: router
  name: builtin:llm-router

# A scripted model that needs no key. For a real one, write:
#   name: builtin:llm-openai
#   config: { baseUrl: "https://api.deepseek.com/v1", apiKeyEnv: DEEPSEEK_API_KEY, model: deepseek-v4-flash }
- id: llm
  name: builtin:llm-fake

- id: tools
  name: builtin:tools

- id: shell
  name: builtin:shell-local

- id: bash
  name: builtin:tool-bash

- id: fetch
  name: builtin:tool-fetch

- id: file-search
  name: builtin:tool-file-search

- id: approval
  name: builtin:approval
  config:
    tools: [bash, fetch]

- id: loop
  name: builtin:agent-loop
  config:
    maxSteps: 100

- id: cli
  name: builtin:cli

- id: tracer
  name: builtin:tracer
  disabled: true

- id: hmr
  name: builtin:hmr
