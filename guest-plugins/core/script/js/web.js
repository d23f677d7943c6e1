// The parts of the web's API that a tool usually needs: text encoding, URLs and `fetch`.

import { later, now } from './host.js'

/** @type {(data: ArrayBuffer | ArrayBufferView) => Uint8Array} */
const bytesOf = (data) => (ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data))

class TextEncoder {
  encoding = 'utf-8'

  /** @returns {Uint8Array} */
  encode(text = '') {
    return now('encode', { text: String(text) }).bytes
  }
}

class TextDecoder {
  encoding = 'utf-8'

  constructor(label = 'utf-8', { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`only UTF-8 can be decoded, and not ${label}`)
    this.fatal = fatal
    this.ignoreBOM = ignoreBOM
  }

  /** @type {(data?: ArrayBuffer | ArrayBufferView) => string} */
  decode(data = new Uint8Array()) {
    const text = now('decode', { fatal: this.fatal }, bytesOf(data))
    return this.ignoreBOM ? text : text.replace(/^\ufeff/, '')
  }
}

/** @typedef {Iterable<[string, string]> | Record<string, string>} PairsInit */

/** A list of names and values, which both headers and a query are. */
class Pairs {
  /** @type {[string, string][]} */
  pairs = []

  /** @param {PairsInit} init */
  fill(init) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.pairs.push([this.key(name), String(value)])
  }

  /** @param {string} name */
  key(name) {
    return String(name)
  }

  /** @param {[string, string][]} pairs */
  update(pairs) {
    this.pairs = pairs
  }

  /** @param {string} name */
  getAll(name) {
    return this.pairs.filter(([key]) => key === this.key(name)).map(([, value]) => value)
  }

  /** @type {(name: string) => string | null} */
  get(name) {
    return this.getAll(name)[0] ?? null
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== null
  }

  /** @type {(name: string, value: unknown) => void} */
  append(name, value) {
    this.update([...this.pairs, [this.key(name), String(value)]])
  }

  /** @param {string} name */
  delete(name) {
    this.update(this.pairs.filter(([key]) => key !== this.key(name)))
  }

  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    const at = this.pairs.findIndex(([key]) => key === this.key(name))
    this.delete(name)
    this.update(this.pairs.toSpliced(at < 0 ? Infinity : at, 0, [this.key(name), String(value)]))
  }

  /** @param {(value: string, name: string) => void} each */
  forEach(each) {
    this.pairs.forEach(([name, value]) => each(value, name))
  }

  keys() {
    return this.pairs.map(([name]) => name).values()
  }

  values() {
    return this.pairs.map(([, value]) => value).values()
  }

  entries() {
    return this.pairs.values()
  }

  [Symbol.iterator]() {
    return this.entries()
  }
}

class Headers extends Pairs {
  /** @param {PairsInit} init */
  constructor(init = []) {
    super()
    this.fill(init)
  }

  /** @param {string} name */
  key(name) {
    return String(name).toLowerCase()
  }

  /** @param {string} name */
  get(name) {
    const values = this.getAll(name)
    return values.length > 0 ? values.join(', ') : null
  }
}

class URLSearchParams extends Pairs {
  /** Tells the URL that these belong to. */
  onChange = () => {}

  /** @param {PairsInit | string} init */
  constructor(init = []) {
    super()
    this.fill(typeof init === 'string' ? now('parseQuery', { query: init.replace(/^\?/, '') }) : init)
  }

  /** @param {[string, string][]} pairs */
  update(pairs) {
    super.update(pairs)
    this.onChange()
  }

  get size() {
    return this.pairs.length
  }

  sort() {
    this.update(this.pairs.toSorted(([a], [b]) => (a < b ? -1 : Number(a > b))))
  }

  /** @returns {string} */
  toString() {
    return now('writeQuery', { pairs: this.pairs })
  }
}

class URL {
  /** @type {Record<string, string>} */
  #parts
  #params = new URLSearchParams()

  /**
   * @param {unknown} url
   * @param {unknown} [base]
   */
  constructor(url, base) {
    this.#parts = now('url', { url: String(url), base: base === undefined ? base : String(base) })
    if (!this.#parts) throw new TypeError(`Invalid URL: ${url}`)
    this.#params = new URLSearchParams(this.#parts.search)
    this.#params.onChange = () => this.#set('search', String(this.#params))
  }

  /** @type {(part: string, value: unknown) => void} */
  #set(part, value) {
    this.#parts = now('url', { url: this.#parts.href, set: [part, String(value)] })
    this.#params.pairs = new URLSearchParams(this.#parts.search).pairs
  }

  static {
    for (const part of 'href origin protocol username password host hostname port pathname search hash'.split(' ')) {
      Object.defineProperty(this.prototype, part, {
        /** @this {URL} */
        get() {
          return this.#parts[part]
        },
        /** @type {(this: URL, value: unknown) => void} */
        set(value) {
          this.#set(part, value)
        },
      })
    }
  }

  /** @type {(url: unknown, base?: unknown) => boolean} */
  static canParse(url, base) {
    return now('url', { url: String(url), base: base === undefined ? base : String(base) }) !== null
  }

  get searchParams() {
    return this.#params
  }

  toString() {
    return this.#parts.href
  }

  toJSON() {
    return this.#parts.href
  }
}

/**
 * The whole body has arrived by the time that this returns.
 * @param {unknown} url
 * @param {{ method?: string, headers?: PairsInit, body?: string | URLSearchParams | ArrayBuffer | ArrayBufferView | null }} init
 */
async function fetch(url, { method = 'GET', headers: given, body } = {}) {
  const headers = new Headers(given)
  if (typeof body === 'string' || body instanceof URLSearchParams) {
    const type = typeof body === 'string' ? 'text/plain' : 'application/x-www-form-urlencoded'
    if (!headers.has('content-type')) headers.set('content-type', `${type};charset=UTF-8`)
    body = new TextEncoder().encode(String(body))
  }
  const request = { url: String(url), method: method.toUpperCase(), headers: headers.pairs }
  /** @type {{ status: number, headers: PairsInit, bytes: Uint8Array }} */
  const { status, headers: received, bytes } = await later('fetch', request, body ? bytesOf(body) : undefined)
  const text = async () => new TextDecoder().decode(bytes)
  return {
    status,
    ok: status >= 200 && status < 300,
    headers: new Headers(received),
    text,
    json: async () => JSON.parse(await text()),
    bytes: async () => bytes,
    arrayBuffer: async () => bytes.buffer,
  }
}

Object.assign(globalThis, { TextEncoder, TextDecoder, Headers, URLSearchParams, URL, fetch })
