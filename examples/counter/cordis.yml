# A program with no AI in it, on a service of its own: wit/counter.wit.
#
#   ./x plugins
#   ./x serve examples/counter/cordis.yml
#
# Change a number and save. The counter takes `limit` in place, and keeps its total across restarts.

- id: ticker
  name: ${PLUGINS:-../../target/plugins}/ticker.wasm
  config: { everyMs: 1000 }
  grants: { use: [example:counter/counter] }
  intercept:
    example:counter/counter: { times: 2 }

- id: counter
  name: ${PLUGINS:-../../target/plugins}/counter.wasm
  config: { limit: 1000000 }
  grants: { dispatch: [counter/changed] }

- name: builtin:hmr
