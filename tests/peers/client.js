// Uses the runtime through the official SDK, and prints what it saw as JSON. The arguments are the
// SDK's way to agree on a version, a script to edit, and a URL or a command.

import { readFileSync, writeFileSync } from 'node:fs'

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

const [mode, script, ...target] = process.argv.slice(2)
const asked = []
let reload
const reloaded = new Promise((resolve) => (reload = resolve))
const names = (tools) => tools.map((tool) => tool.name)
const onChanged = (_, tools) => names(tools).includes('yell') && reload(names(tools))

const client = new Client(
  { name: 'test', version: '1' },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode }, listChanged: { tools: { onChanged } } },
)
client.setRequestHandler('elicitation/create', ({ params: { message } }) => {
  asked.push(message)
  return message.includes('no') ? { action: 'decline' } : { action: 'accept', content: {} }
})
await client.connect(
  target[0].startsWith('http')
    ? new StreamableHTTPClientTransport(new URL(target[0]))
    : new StdioClientTransport({ command: 'env', args: target }),
)

async function call(name, text) {
  const { content, isError } = await client.callTool({ name, arguments: { text } })
  return [content[0].text, isError]
}

const version = client.getNegotiatedProtocolVersion()
const tools = names((await client.listTools()).tools)
const calls = [await call('shout', 'hi'), await call('write', 'yes'), await call('write', 'no')]
writeFileSync(script, readFileSync(script, 'utf8').replace('shout', 'yell'))
console.log(JSON.stringify({ version, tools, calls, asked, reloaded: await reloaded }))
await client.close()
