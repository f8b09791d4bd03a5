// A real learner on a scratch store, and a real browser pointed at it.

/** @import { TestContext } from "node:test" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import axe from "axe-core";
import { chromium, firefox } from "playwright-core";

const TARGET = join(import.meta.dirname, "../../target");
const PATIENCE_MS = 60_000;

/** Set DASHBOARD_BROWSER to `firefox-esr` for Debian's Firefox. */
const PROGRAM = process.env.DASHBOARD_BROWSER ?? "chromium";
const isFirefox = PROGRAM.includes("firefox");
/** With DASHBOARD_FROM_DISK set, the page's files are read from the sources, so that an edit needs no build. */
const SOURCES = process.env.DASHBOARD_FROM_DISK && join(import.meta.dirname, "../../crates/http");

export const TABLET = { viewport: { width: 768, height: 1024 } };
export const PHONE = { viewport: { width: 360, height: 740 }, ...(!isFirefox && { hasTouch: true, isMobile: true }) };
/** Debian's Firefox cannot emulate these. From 1.65 on, Playwright asks it to even so, and fails. */
const SYSTEM_MEDIA = { colorScheme: null, contrast: null, forcedColors: null, reducedMotion: null };

const executablePath = execSync(`command -v ${PROGRAM}`).toString().trim();
const browser = await (isFirefox
  ? firefox.launch({ executablePath, channel: "moz-firefox" })
  : chromium.launch({ executablePath }));
after(() => browser.close());

/** @type {(t: TestContext, settings?: Record<string, string>) => Promise<Learner>} */
export async function startLearner(t, settings = {}) {
  const folder = mkdtempSync(join(tmpdir(), "dashboard-"));
  const learner = new Learner({ BANDIT_DB: join(folder, "learner.db"), ...settings });
  t.after(() => learner.stop().then(() => rmSync(folder, { recursive: true })));
  await learner.start();
  return learner;
}

export class Learner {
  url = "http://127.0.0.1:0";
  stop = async () => {};

  /** @param {Record<string, string>} settings */
  constructor(settings) {
    this.settings = settings;
  }

  /** Starts it, on the same port as last time. */
  async start() {
    const env = { ...this.settings, BANDIT_LISTEN: new URL(this.url).host, BANDIT_LOG_LEVEL: "error" };
    const child = spawn(join(TARGET, "debug/learner"), ["serve"], { env, stdio: ["ignore", "pipe", "inherit"] });
    const exited = once(child, "exit");
    this.stop = async () => {
      child.kill();
      await exited;
    };
    const [line] = await once(createInterface(child.stdout), "line", { signal: AbortSignal.timeout(PATIENCE_MS) });
    this.url = line.split(" ").at(-1);
  }

  /** @param {object[]} events */
  send(events) {
    return this.post("rewards/batch", { events });
  }

  /** @type {(path: string) => Promise<any>} */
  async get(path) {
    return (await fetch(`${this.url}/policy/${path}`)).json();
  }

  /** @type {(path: string, body: object) => Promise<void>} */
  async post(path, body) {
    const headers = { authorization: `Bearer ${this.settings.BANDIT_ADMIN_TOKEN ?? this.settings.BANDIT_API_TOKEN}` };
    const response = await fetch(`${this.url}/policy/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    assert.equal(response.status, 200, await response.text());
  }
}

/** @typedef {{ decision_id: string, decision_at_ms: number, key: string }} Event */

/** @type {(key: string, count: number, fields: object) => Event[]} each of a decision of its own */
const events = (key, count, fields) =>
  Array.from({ length: count }, () => ({ decision_id: randomUUID(), decision_at_ms: Date.now(), key, ...fields }));

/** @type {(key: string, arm: string, reward: number, count?: number, fields?: object) => Event[]} */
export const completions = (key, arm, reward, count = 1, fields = {}) =>
  events(key, count, { kind: "completion", arm, reward, ...fields });

/** @type {(key: string, arm: string, count: number) => Event[]} */
export const failures = (key, arm, count) => events(key, count, { kind: "failed_attempt", arm, attempt: 1 });

/** @type {(completion: Event, rating: number) => object} */
export function ratingOf({ decision_id, decision_at_ms, key }, rating) {
  return { kind: "rating", decision_id, decision_at_ms, key, revision: 1, rating };
}

/**
 * Opens the dashboard. The test fails if the page throws, breaks its security policy or calls another host.
 * @type {(t: TestContext, learner: Learner, address?: string, options?: BrowserContextOptions) => Promise<Page>}
 */
export async function open(t, learner, address = "", options = {}) {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 900 },
    ...options,
    ...(isFirefox && SYSTEM_MEDIA),
  });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Security Policy|Trusted|attribute/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(learner.url) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  if (SOURCES) {
    const policy = String((await fetch(learner.url)).headers.get("content-security-policy"));
    await page.route(/\/(dashboard\/.*)?$/, (route) => {
      const { pathname } = new URL(route.request().url());
      const path = join(SOURCES, pathname === "/" ? "dashboard/index.html" : pathname);
      return route.fulfill({ path, headers: { "content-security-policy": policy } });
    });
  }
  await page.goto(`${learner.url}/${address}`);
  return page;
}

/** @type {(page: Page, selector: string, text: string | RegExp) => Promise<void>} waits for that text there */
export const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** @type {(page: Page, selector: string) => Promise<string[]>} */
export const texts = (page, selector) => page.locator(selector).allTextContents();

/** @type {(page: Page, name: string) => Promise<void>} checks the layout and accessibility, and keeps a picture */
export async function inspect(page, name) {
  // In Firefox, taking a picture adds a style, which the page's security policy reports.
  if (!isFirefox) await page.screenshot({ path: join(TARGET, "screenshots", `${name}.png`), fullPage: true });
  const widths = await page.evaluate(() => [
    document.documentElement.scrollWidth,
    document.documentElement.clientWidth,
  ]);
  assert.ok(widths[0] <= Math.min(widths[1], Number(page.viewportSize()?.width)), `${widths}`);
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate("axe.run({ preload: false })");
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
    [],
  );
}
