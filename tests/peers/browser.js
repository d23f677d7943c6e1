// Uses the page in headless Chromium. The arguments are its URL, the config to save, a file whose
// creation lets the model go on, and a folder for screenshots.

import assert from 'node:assert/strict'
import { appendFileSync, writeFileSync } from 'node:fs'

import { chromium } from 'playwright-core'

const [url, config, release, shots, executablePath] = process.argv.slice(2)
const browser = await chromium.launch({ executablePath })
const page = await browser.newPage({ viewport: { width: 1280, height: 860 } })
const [complaints, origins] = [[], new Set()]
page.on('pageerror', (error) => complaints.push(error.message))
page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()))
page.on('dialog', (dialog) => complaints.push(`a script ran: ${dialog.message()}`))
page.on('request', (request) => origins.add(new URL(request.url()).origin))

const button = (name) => page.getByRole('button', { name, exact: true })
const transcript = page.getByRole('log')
const shows = (text) => transcript.getByText(text).first().waitFor()

async function shoot(name) {
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme })
    await page.screenshot({ path: `${shots}/${name}-${colorScheme}.png` })
  }
}

async function say(text) {
  await page.getByLabel('Message').fill(text)
  await page.keyboard.press('Enter')
}

try {
  // A turn whose approval and whose reply each outlast a reload.
  await page.goto(url)
  await page.keyboard.type('The greeting has a typo. Fix it, and check that it runs.')
  await page.keyboard.press('Enter')
  const approval = page.getByRole('group', { name: 'Approval' })
  await approval.waitFor()
  await page.getByLabel('Message').fill('a draft')
  await page.reload()
  await approval.getByText('+echo "Hello, $1!"').waitFor()
  assert.equal(await page.getByLabel('Message').inputValue(), 'a draft')
  await page.getByLabel('Message').fill('')
  await shoot('approval')
  for (let tabs = 0; tabs < 3; tabs++) await page.keyboard.press('Shift+Tab')
  assert.equal(await page.evaluate(() => document.activeElement.textContent), 'Allow')
  await page.keyboard.press('Enter')
  await approval.getByText('sh greet.sh Ada').waitFor()
  await button('Allow').click()
  await shows('The greeting is')
  await page.reload()
  await transcript.locator('strong', { hasText: 'fixed' }).waitFor()
  await button('Stop').waitFor()
  writeFileSync(release, '')
  await shows('tokens in')
  await transcript.getByRole('cell', { name: 'Hello, Ada!' }).waitFor()
  const said = await transcript.innerText()
  for (const once of ['The greeting has a typo', 'The greeting is fixed', '3,400 tokens in (2,100 cached), 120 out']) {
    assert.equal(said.split(once).length, 2, `${once} in ${said}`)
  }
  await transcript.locator('summary', { hasText: 'bash' }).click()
  await page.getByLabel('Conversations').getByText('running').waitFor({ state: 'detached' })
  await shoot('chat')

  await page.getByRole('link', { name: 'Trace' }).last().click()
  await page.getByRole('row', { name: /listener vet agent\/request.*changed payload.header.system to .*Be kind/ }).first().waitFor()
  await page.getByRole('row', { name: /approval edit.*yes/ }).waitFor()
  await button('Show the request').first().click()
  await page.locator('#request summary', { hasText: 'The greeting has a typo' }).first().waitFor()
  await shoot('trace')

  // What a model writes stays text.
  await page.getByRole('link', { name: 'Chat' }).click()
  await say('hostile')
  await transcript.locator('.markdown', { hasText: '<img src=x onerror=alert(1)>' }).waitFor()
  assert.equal(await transcript.locator('img, script, iframe').count(), 0)
  assert.deepEqual(await transcript.locator('.markdown a').evaluateAll((links) => links.map((a) => a.href)), ['http://images.example/a.png'])

  await say('forever')
  await shows('On and on')
  await page.keyboard.press('Escape')
  await shows('Stopped.')

  const original = page.url()
  await button('Fork from here').first().click()
  await shows('Forked from')
  assert.notEqual(page.url(), original)
  assert.doesNotMatch(await transcript.innerText(), /hostile/)

  // A save shows in the graph, and so does one that is refused.
  await page.getByRole('link', { name: 'Plugins' }).click()
  await button('bash: active').click()
  await page.getByLabel('The chosen plugin').getByText('tool bash').waitFor()
  appendFileSync(config, '\n- { id: weather, name: "builtin:tracer", inject: ["my:weather/forecast"] }\n')
  await button('weather: pending').press('Enter')
  await page.getByText('no entry provides `my:weather/forecast`').waitFor()
  await page.getByText('Applied the last save: added weather').waitFor()
  await button('loop: active').click()
  await shoot('plugins')
  appendFileSync(config, '- nonsense\n')
  await page.getByText(/The last save was not applied: .*expected an entry/).waitFor()

  assert.deepEqual(complaints, [])
  assert.deepEqual([...origins], [new URL(url).origin])
} catch (error) {
  await page.screenshot({ path: `${shots}/failure.png` })
  console.error(complaints)
  throw error
} finally {
  await browser.close()
}
