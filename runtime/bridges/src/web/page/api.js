// The HTTP API. /api/openapi.json describes it.

import { complain } from './dom.js'

const token = new URLSearchParams(location.search).get('token') ?? ''
const RECONNECT_MS = 1000

/** A GET, or with a body a POST. @type {(path: string, body?: unknown) => Promise<any>} */
export async function api(path, body) {
  const post = body === undefined ? {} : { method: 'POST', body: JSON.stringify(body) }
  const response = await fetch(`/api/${path}`, { headers: { authorization: `Bearer ${token}` }, ...post })
  const json = response.headers.get('content-type')?.includes('json') ? await response.json() : undefined
  if (!response.ok) throw Object.assign(new Error(json?.error ?? response.statusText), { status: response.status })
  return json
}

/** @type {(id: string, rest: string) => string} */
export const about = (id, rest) => `conversations/${encodeURIComponent(id)}/${rest}`

/**
 * Follows the system, and a conversation's log if one is named. Returns what stops that.
 *
 * A browser has six connections to a server, so a hidden tab gives its own up, and catches up later.
 * @type {(conversation: string | undefined, listeners: Record<string, (data: any) => void>) => () => void}
 */
export function follow(conversation, listeners) {
  const query = new URLSearchParams({ token, changes: 'true' })
  /** @type {EventSource | undefined} */
  let source
  let timer = 0

  function connect() {
    clearTimeout(timer)
    source?.close()
    if (document.hidden) return
    const url = `/api/${conversation ? about(conversation, 'events') : 'changes'}?${query}`
    source = new EventSource(url)
    for (const [name, listener] of Object.entries(listeners)) {
      source.addEventListener(name, (event) => {
        if (name === 'message') query.set('after', event.lastEventId)
        listener(JSON.parse(event.data))
      })
    }
    source.onopen = () => complain()
    source.onerror = () => {
      explain(url)
      source?.close()
      timer = setTimeout(connect, RECONNECT_MS)
    }
  }

  connect()
  document.addEventListener('visibilitychange', connect)
  return () => {
    document.removeEventListener('visibilitychange', connect)
    clearTimeout(timer)
    source?.close()
  }
}

/** An EventSource does not say why it failed. @param {string} url */
async function explain(url) {
  const response = await fetch(url).catch(() => undefined)
  if (response?.ok) await response.body?.cancel()
  else complain(response ? (await response.json()).error : 'The server cannot be reached. Trying again…')
}

/**
 * Makes calls of `work` take turns. Those that come while one runs are served by a single next one.
 * @type {(work: () => Promise<unknown>, pauseMs?: number) => () => Promise<void>}
 */
export function coalesced(work, pauseMs = 100) {
  let [isRunning, isWanted] = [false, false]
  return async () => {
    isWanted = true
    if (isRunning) return
    for (isRunning = true; isWanted; await new Promise((resolve) => setTimeout(resolve, pauseMs))) {
      isWanted = false
      await work().catch(complain)
    }
    isRunning = false
  }
}
