// @ts-check

export const description = 'Greets people'
export const Config = { type: 'object', properties: { greeting: { type: 'string', default: 'Hello' } } }

/** @type {import('./cordis.js').Script<{ greeting: string }>['apply']} */
export function apply(ctx, config) {
  ctx.tools.register({
    name: 'greet',
    description: 'Greet someone by name.',
    parameters: { type: 'object', properties: { name: { type: 'string' } }, required: ['name'] },
    execute: ({ name }) => `${config.greeting}, ${name}!`,
  })
}
