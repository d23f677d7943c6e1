# The whole program: one plugin for each entry. An entry starts when the services that it imports
# are there, so their order does not matter. While `runtime serve` runs, each save is applied.
# `runtime check` shows what each entry provides, injects and is granted.

# The log

- id: sessions
  name: builtin:sessions

- id: persistence
  name: builtin:persistence

- id: images
  name: builtin:images

- id: compaction
  name: builtin:compaction

# The prompt

# To replace the built-in advice on how to work, add `config: { persona: YOUR TEXT }`.
- id: prompt
  name: builtin:prompt

- id: workspace
  name: builtin:prompt-workspace

- id: environment
  name: builtin:prompt-environment

- id: instructions
  name: builtin:instructions

- id: skills
  name: builtin:skills

# The model

- id: router
  name: builtin:llm-router

# The model that `runtime setup` has stored takes the place of this scripted one. To give the project
# a model of its own, write:
#   name: builtin:llm-openai
#   config: { baseUrl: "https://api.deepseek.com/v1", apiKeyEnv: DEEPSEEK_API_KEY, model: deepseek-flash }
- id: llm
  name: builtin:llm-fake

- id: retry
  name: builtin:retry

# The tools

- id: tools
  name: builtin:tools

- id: shell
  name: builtin:shell-local

- id: bash
  name: builtin:tool-bash

- id: jobs
  name: builtin:jobs

- id: files
  name: builtin:files-local

- id: file-tools
  name: builtin:tool-files

- id: search
  name: builtin:tool-search

- id: file-search
  name: builtin:tool-file-search

- id: fetch
  name: builtin:tool-fetch

- id: subagent
  name: builtin:tool-subagent

- id: todo
  name: builtin:tool-todo

- id: ask-user
  name: builtin:tool-ask-user

- id: plugins
  name: builtin:tool-plugins

- id: pager
  name: builtin:pager

# The policies

- id: approval
  name: builtin:approval
  config:
    tools: [bash, fetch, write, edit]

- id: redact
  name: builtin:redact

- id: repeat-guard
  name: builtin:repeat-guard

# To settle some calls without being asked, add:
# - id: rules
#   name: builtin:rules
#   config:
#     allow: [{ tool: bash, arguments: { command: "git status*" } }]
#     deny: [{ tool: bash, arguments: { command: "git push*" } }]

# The agent

- id: loop
  name: builtin:agent-loop
  config:
    maxSteps: 100

- id: agents
  name: builtin:agents

- id: cli
  name: builtin:cli

- id: tracer
  name: builtin:tracer
  disabled: true

- id: hmr
  name: builtin:hmr
