// PostgreSQL servers of a test's own, from Debian's package.

/** @import { TestContext } from "node:test" */
/** @import { AddressInfo } from "node:net" */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

const VERSIONS = "/usr/lib/postgresql";
/** PostgreSQL refuses to run as root. */
const OWNER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Starts a primary and its synchronous replica, on loopback.
 * @param {TestContext} t
 */
export async function startPrimaryAndReplica(t) {
  const programs = readdirSync(VERSIONS)
    .map((version) => join(VERSIONS, version, "bin"))
    .findLast((bin) => existsSync(join(bin, "initdb")));
  const cwd = mkdtempSync(join(tmpdir(), "dashboard-postgres-"));
  if (OWNER) chownSync(cwd, OWNER.uid, OWNER.gid);
  /** @type {(program: string, ...parameters: string[]) => void} */
  const run = (program, ...parameters) =>
    void execFileSync(join(String(programs), program), parameters, { cwd, env: {}, stdio: "pipe", ...OWNER });
  /** @type {(server: string, ...action: string[]) => void} */
  const control = (server, ...action) => run("pg_ctl", "-D", server, "-l", `${server}.log`, "-w", ...action);
  /** @type {(server: string, port: number, more?: string) => void} */
  const start = (server, port, more = "") => {
    const settings = `port = ${port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n${more}\n`;
    appendFileSync(join(cwd, server, "postgresql.conf"), settings);
    control(server, "start");
  };
  const crash = (/** @type {string} */ server) => control(server, "-m", "immediate", "stop");
  t.after(() => {
    ["primary", "replica"].filter((server) => existsSync(join(cwd, server, "postmaster.pid"))).forEach(crash);
    rmSync(cwd, { recursive: true });
  });

  run("initdb", "-D", "primary", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust");
  const primaryPort = await freePort();
  start("primary", primaryPort, "synchronous_standby_names = '*'");
  run("pg_basebackup", "-D", "replica", "-d", `postgres://postgres@127.0.0.1:${primaryPort}`, "-R", "-N", "-c", "fast");
  const replicaPort = await freePort();
  start("replica", replicaPort, "synchronous_standby_names = ''");
  return {
    url: `postgres://postgres@127.0.0.1:${primaryPort},127.0.0.1:${replicaPort}/postgres`,
    crashPrimary: () => crash("primary"),
    promoteReplica: () => control("replica", "promote"),
  };
}
