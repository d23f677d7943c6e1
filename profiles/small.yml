# `--profile small`: the shortest prompt and tool descriptions, for a model that long ones confuse.

- id: prompt
  config: { persona: Use the tools. Be concise. }

- { id: environment, disabled: true }

- id: skills
  config: { maxListChars: 2000 }

- insert:
    - id: short-descriptions
      name: builtin:tool-descriptions
      config:
        tools:
          ask_user:
            description: Ask the user a question, and wait for the answer.
            parameters:
              type: object
              properties:
                question: { type: string, minLength: 1 }
                options: { type: array, items: { type: string } }
              required: [question]
          bash:
            description: Run a shell command.
            parameters:
              type: object
              properties:
                command: { type: string }
                timeoutMs: { type: integer, minimum: 0 }
                workdir: { type: string }
                run_in_background: { type: boolean }
              required: [command]
          edit:
            description: Replace text that occurs once in a file that you have read.
            parameters:
              type: object
              properties:
                file_path: { type: string }
                old_string: { type: string }
                new_string: { type: string }
                replace_all: { type: boolean }
              required: [file_path, old_string, new_string]
          fetch:
            description: Request an http(s) URL.
            parameters:
              type: object
              properties:
                url: { type: string }
                method: { type: string }
                body: { type: string }
              required: [url]
          file_search:
            description: List the files that contain a keyword.
            parameters:
              type: object
              properties:
                keyword: { type: string, minLength: 1 }
                dir: { type: string }
              required: [keyword]
          glob:
            description: List the files that match a pattern, such as src/**/*.rs.
            parameters:
              type: object
              properties:
                pattern: { type: string, minLength: 1 }
                path: { type: string }
                offset: { type: integer, minimum: 0, maximum: 65535 }
              required: [pattern]
          grep:
            description: List the lines that match a regular expression.
            parameters:
              type: object
              properties:
                pattern: { type: string }
                path: { type: string }
                include: { type: string, description: A glob for the files to search. }
                offset: { type: integer, minimum: 0, maximum: 65535 }
              required: [pattern]
          job_kill:
            description: Stop a background job.
            parameters:
              type: object
              properties:
                job_id: { type: integer, minimum: 0 }
              required: [job_id]
          job_output:
            description: Read what a background job has printed.
            parameters:
              type: object
              properties:
                job_id: { type: integer, minimum: 0, description: Leave it out to list the jobs. }
                wait_ms: { type: integer, minimum: 0, description: How long to wait for the job to end. }
          plugin_list:
            description: List the plugins that you have mounted.
            parameters:
              type: object
              properties: {}
          plugin_mount:
            description: "Give yourself new tools, from a sandboxed JavaScript module: export function apply(ctx) { ctx.tools.register({ name, description, parameters: JSON_SCHEMA, async execute(args) { return text } }) }"
            parameters:
              type: object
              properties:
                name: { type: string }
                source: { type: string }
                grants: { type: object, additionalProperties: true, description: "Needs the user's yes: fs: [{path, access}] for ctx.fs, or http: [{url}] for fetch." }
              required: [name, source]
          plugin_unmount:
            description: Remove a plugin that you have mounted.
            parameters:
              type: object
              properties:
                name: { type: string }
              required: [name]
          read:
            description: Read a text file, with line numbers.
            parameters:
              type: object
              properties:
                file_path: { type: string }
                offset: { type: integer, minimum: 0, description: "The first line, from 1." }
                limit: { type: integer, minimum: 0, description: How many lines. }
              required: [file_path]
          read_more:
            description: Read on in a result that was cut.
            parameters:
              type: object
              properties:
                id: { type: string }
                offset: { type: integer, minimum: 0 }
              required: [id, offset]
          subagent:
            description: Give a task to another agent, and get its answer.
            parameters:
              type: object
              properties:
                prompt: { type: string, minLength: 1 }
                fork: { type: boolean, description: Let it see this conversation so far. }
              required: [prompt]
          todo_write:
            description: Replace your to-do list, for a task of many steps.
            parameters:
              type: object
              properties:
                todos: { type: array, items: { type: object, properties: { content: { type: string }, status: { type: string, enum: [pending, in_progress, completed] } }, required: [content, status] } }
              required: [todos]
          write:
            description: Create a file, or replace one that you have read.
            parameters:
              type: object
              properties:
                file_path: { type: string }
                content: { type: string }
              required: [file_path, content]
          skill:
            description: Load the instructions of a skill.
