export const inject = ['tools', 'prompt']
export const Config = { type: 'object', properties: { tag: { type: 'string' } }, required: ['tag'] }

export function apply(ctx, { tag }) {
  ctx.prompt.section({ name: 'tag', text: `The tag is ${tag}.` })
  ctx.effect(() => () => console.log(`goodbye from ${tag}`))
  ctx.on('tools/pre-execute', ({ call }, next) =>
    call.arguments.text === 'forbidden' ? { decision: 'deny', reason: 'not that word' } : next(),
  )
  ctx.tools.register({
    name: 'flip',
    description: 'Reverse a text.',
    parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    execute({ text }) {
      if (!text) throw new Error('the text is empty')
      return `${tag}:${[...text].reverse().join('')}`
    },
  })
}
