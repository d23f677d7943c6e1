// Times Cordis at the one piece of work that the argument names, and prints the seconds that it took.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { Worker, isMainThread, parentPort } from 'node:worker_threads'

import { Context, Service } from '@deepseek-ai/cordis'

const TEXT = 'x'.repeat(16)
const root = new Context()
const lives = { begun: 0, ended: 0 }

class Echo extends Service {
  constructor(ctx) {
    super(ctx, 'echo')
  }

  small(text) {
    return text
  }
}

const plugin = (inject) => ({ inject, apply: () => (lives.begun++, () => void lives.ended++) })
// All that Cordis does, it does in microtasks.
const settled = () => new Promise(setImmediate)

async function inside(inject) {
  let context
  await root.plugin({ inject, apply: (ctx) => void (context = ctx) })
  return context
}

async function seconds(work) {
  const began = performance.now()
  await work()
  return (performance.now() - began) / 1e3
}

/** The median of seven rounds, for each of `times`. The first rounds warm the compiler up. */
async function each(times, work) {
  const rounds = []
  while (rounds.length < 7) rounds.push((await seconds(() => work(times))) / times)
  return rounds.sort((a, b) => a - b)[3]
}

async function mountMany(count, inject) {
  const same = plugin(inject)
  for (let i = 0; i < count; i++) root.plugin(same)
  await settled()
  assert.equal(lives.begun, count)
}

const work = {
  async cycle() {
    const plain = plugin([])
    const time = await each(500, async (times) => {
      while (times--) await (await root.plugin(plain)).dispose()
    })
    assert.deepEqual(lives, { begun: 3500, ended: 3500 })
    return time
  },

  async many() {
    await root.plugin(Echo)
    return seconds(() => mountMany(10_000, ['echo']))
  },

  async replace() {
    let provider = await root.plugin(Echo)
    await mountMany(1000, ['echo'])
    const time = await each(1, async () => {
      await provider.dispose()
      provider = await root.plugin(Echo)
      await settled()
    })
    assert.deepEqual(lives, { begun: 8000, ended: 7000 })
    return time
  },

  async chain() {
    const link = (at) => ({ inject: at ? [`link${at - 1}`] : [], apply: (ctx) => (ctx.provide(`link${at}`, at), plugin().apply()) })
    for (let at = 1; at < 1000; at++) root.plugin(link(at))
    const time = await seconds(async () => {
      const first = root.plugin(link(0))
      await settled()
      await first.dispose()
      await settled()
    })
    assert.deepEqual(lives, { begun: 1000, ended: 1000 })
    return time
  },

  async call() {
    await root.plugin(Echo)
    const ctx = await inside(['echo'])
    return each(20_000, (times) => {
      while (times--) assert.ok(ctx.echo.small(TEXT).length === 16)
    })
  },

  async worker() {
    const worker = new Worker(new URL(import.meta.url))
    await once(worker, 'message')
    let answer
    worker.on('message', (text) => answer(text))
    const ask = () => new Promise((resolve) => ((answer = resolve), worker.postMessage(TEXT)))
    const time = await each(2000, async (times) => {
      while (times--) assert.ok((await ask()).length === 16)
    })
    await worker.terminate()
    return time
  },

  async waterfall() {
    for (let i = 0; i < 10; i++) await root.plugin((ctx) => void ctx.on('flow', async (_, next) => 1 + (await next())))
    const ctx = await inside([])
    return each(5000, async (times) => {
      while (times--) assert.ok((await ctx.waterfall('flow', 0, async () => 0)) === 10)
    })
  },
}

if (isMainThread) {
  console.log(await work[process.argv[2]]())
} else {
  await root.plugin(Echo)
  const { echo } = await inside(['echo'])
  parentPort.on('message', (text) => parentPort.postMessage(echo.small(text)))
  parentPort.postMessage('ready')
}
