# `runtime web`: the page and the HTTP API, in the place of the chat.

- { id: cli, disabled: true }

- insert:
    - { id: web, name: "builtin:web" }
