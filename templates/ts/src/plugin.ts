import { definePlugin } from '../cordis/guest.js'

interface Config {
  greeting: string
}

export const plugin = definePlugin<Config>({
  description: 'Greets people',
  Config: { type: 'object', properties: { greeting: { type: 'string', default: 'Hello' } }, additionalProperties: false },
  apply(ctx, config) {
    ctx.tools.register({
      name: 'greet',
      description: 'Greet someone by name.',
      parameters: { type: 'object', properties: { name: { type: 'string' } }, required: ['name'] },
      execute: ({ name }: { name: string }) => `${config.greeting}, ${name}!`,
    })
  },
})
