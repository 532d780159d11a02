import type { ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type ChildOptions, type Command, spawnGroup } from "./child.ts";
import { Failure } from "./failure.ts";
import { eventually } from "./wait.ts";

const START_MS = 120_000;
const STOP_MS = 15_000;
const LOG_TAIL_CHARACTERS = 2000;

export interface ProcessSpec extends ChildOptions {
  name: string;
  command: Command;
  /** Where `<name>.log` is written. */
  folder: string;
  /** Throws, or returns false, until the process serves. */
  ready: () => Promise<unknown>;
}

/** A server, with its own children. It emits `died` if it ends without `stop` or `kill`. */
export class Process extends EventEmitter<{ died: [cause: string] }> {
  readonly name: string;
  readonly logFile: string;
  /** Read at each start, so a change applies after `restart`. */
  readonly spec: ProcessSpec;
  #child?: ChildProcess;
  #ending = false;

  constructor(spec: ProcessSpec) {
    super();
    this.spec = spec;
    this.name = spec.name;
    this.logFile = join(spec.folder, `${spec.name}.log`);
  }

  get pid(): number {
    if (this.#child?.pid === undefined) throw new Error(`${this.name} was never started`);
    return this.#child.pid;
  }

  /** True while the process exists, frozen or not. */
  get running(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  /** The code of the last exit; null while running or after a fatal signal. */
  get exitCode(): number | null {
    return this.#child?.exitCode ?? null;
  }

  /** All that the process has printed, over all its starts. */
  log(): string {
    return readFileSync(this.logFile, "utf8");
  }

  /** Starts the process, on the same ports and data as before, and waits until it serves. */
  async start(): Promise<this> {
    if (this.running) throw new Error(`${this.name} is already running`);
    const log = openSync(this.logFile, "a");
    const child = await spawnGroup(this.spec.command, ["ignore", log, log], this.spec).finally(() => closeSync(log));
    this.#child = child;
    this.#ending = false;
    // A test that forgets to stop a server still ends, and the server with it.
    child.unref();
    child.once("exit", (code, signal) => {
      if (!this.#ending) this.emit("died", signal ?? `exit code ${code}`);
    });
    await this.#waitUntilReady();
    return this;
  }

  async #waitUntilReady(): Promise<void> {
    let problem = "ended while starting";
    try {
      await eventually(() => !this.running || this.spec.ready(), START_MS);
      if (this.running) return;
    } catch (error) {
      problem = `was not ready in time (${String(error)})`;
      await this.kill();
    }
    throw new Failure(`${this.name} ${problem}. ${this.logFile} ends:\n${this.log().slice(-LOG_TAIL_CHARACTERS)}`);
  }

  /** Asks the process to shut down, and kills it if that takes too long. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.#signal("SIGKILL"), STOP_MS);
    this.thaw();
    await this.#end("SIGTERM");
    clearTimeout(timer);
  }

  /** A crash: SIGKILL. */
  kill(): Promise<void> {
    return this.#end("SIGKILL");
  }

  /** Crashes the process if it is running, and starts it again. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Its connections stay open and nothing answers, as when a machine hangs. */
  freeze(): void {
    this.#signal("SIGSTOP");
  }

  thaw(): void {
    this.#signal("SIGCONT");
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    if (!this.#child || !this.running) return;
    this.#ending = true;
    this.#child.ref();
    this.#signal(signal);
    await once(this.#child, "exit");
  }

  #signal(signal: NodeJS.Signals): void {
    if (this.running) process.kill(-this.pid, signal);
  }
}

/** Runs `work` while the processes are frozen, and thaws them however it ends. */
export async function whileFrozen<T>(processes: readonly Process[], work: () => Promise<T>): Promise<T> {
  for (const process of processes) process.freeze();
  try {
    return await work();
  } finally {
    for (const process of processes) process.thaw();
  }
}

export async function stopAll(processes: readonly Process[]): Promise<void> {
  await Promise.all(processes.map((process) => process.stop()));
}
