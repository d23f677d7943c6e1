# A second agent on the same kernel. It shares no service with the shipped one. See README.md.

- id: mini-llm
  name: ${PLUGINS:-../../target/plugins}/mini_llm.wasm
  config:
    baseUrl: ${MINI_URL:-https://api.deepseek.com/v1}
    model: ${MINI_MODEL:-deepseek-flash}
  grants:
    http: [{ url: "${MINI_URL:-https://api.deepseek.com/v1}", bearerEnv: MINI_KEY }]
  limits: { time: 10m }

- id: mini-tools
  name: ${PLUGINS:-../../target/plugins}/mini_tools.wasm
  # Any grant closes a plugin's services, so that only entries with `use` can run these tools.
  grants: { provide: [mini:harness/tools] }

- id: mini-bash
  name: ${PLUGINS:-../../target/plugins}/mini_bash.wasm
  grants: { process: {}, use: [mini:harness/tools] }

- id: mini-fetch
  name: ${PLUGINS:-../../target/plugins}/mini_fetch.wasm
  grants: { http: [{ url: "*" }], use: [mini:harness/tools] }

- id: mini-search
  name: ${PLUGINS:-../../target/plugins}/mini_search.wasm
  grants: { fs: [{ path: "${PWD}", hideSecrets: true }], use: [mini:harness/tools] }

- id: mini-prompt
  name: ${PLUGINS:-../../target/plugins}/mini_prompt.wasm
  grants: { guard: [prompt/build], use: [mini:harness/tools] }

- id: mini-agent
  name: ${PLUGINS:-../../target/plugins}/mini_agent.wasm
  grants: { dispatch: [prompt/build, agent/step], use: [mini:harness/*] }

- id: mini-tracer
  name: ${PLUGINS:-../../target/plugins}/mini_tracer.wasm
  grants: { listen: [agent/step] }

# There is no main program, so the line that reads your input is a plugin too.
- id: cli
  name: ${PLUGINS:-../../target/plugins}/mini_repl.wasm
  grants: { terminal: true, use: [mini:harness/agent] }

- name: builtin:hmr
