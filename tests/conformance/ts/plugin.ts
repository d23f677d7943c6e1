import * as prompt from 'cordis:harness/prompt@0.1.0'
import { reverse } from 'test:conformance/words'

import { definePlugin } from '../cordis/guest.js'

export const plugin = definePlugin<{ tag: string }>(
  {
    Config: { type: 'object', properties: { tag: { type: 'string' } }, required: ['tag'] },
    apply(ctx, { tag }) {
      ctx.prompt.section({ name: 'tag', text: `The tag is ${tag}.` })
      ctx.effect(() => () => ctx.log('info', `goodbye from ${tag}`))
      ctx.on('tools/pre-execute', ({ call }, next) =>
        call.arguments.text === 'forbidden' ? { decision: 'deny', reason: 'not that word' } : next(),
      )
      ctx.tools.register({
        name: 'flip',
        description: 'Reverse a text.',
        parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
        execute({ text }: { text: string }) {
          if (!text) throw new Error('the text is empty')
          return `${tag}:${reverse(text)}`
        },
      })
    },
  },
  { prompt },
)

export const relay = { relay: (text: string) => ({ text: reverse(text), by: ['ts'] }) }
