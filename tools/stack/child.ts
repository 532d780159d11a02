// Child processes that cannot outlive this one.

import { type ChildProcess, spawn, type StdioOptions } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { Failure } from "./failure.ts";
import { type Environment, ROOT, TOOL_ENVIRONMENT } from "./paths.ts";

export type Command = readonly [program: string, ...args: string[]];

export interface ChildOptions {
  cwd?: string;
  env?: Environment;
  /** Another user and group to run as. */
  uid?: number;
}

/**
 * Runs a shell `script`, with `argument` as `$1`, when this process ends or the returned function
 * is called. A shell waits for the end of a pipe, which the kernel closes even after SIGKILL.
 */
export function afterExit(script: string, argument: string): () => void {
  const shell = spawn("sh", ["-c", `read _; ${script}`, "sh", argument], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  shell.unref();
  (shell.stdin as Socket).unref();
  return () => shell.stdin.destroy();
}

/** Starts a process group, all of which is killed, frozen or not, when its leader or this process ends. */
export async function spawnGroup(
  [program, ...args]: Command,
  stdio: StdioOptions,
  { cwd = ROOT, env, uid }: ChildOptions,
): Promise<ChildProcess> {
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, ...TOOL_ENVIRONMENT, ...env },
    stdio,
    uid,
    gid: uid,
    detached: true,
  });
  if (child.pid === undefined) {
    const [error] = await once(child, "error");
    throw new Failure(`cannot run ${program}: ${error.message}`);
  }
  child.once("exit", afterExit('kill -s KILL -- "-$1"', String(child.pid)));
  return child;
}

export interface Outcome {
  /** The exit code, or null after a signal. */
  status: number | null;
  stdout: string;
  stderr: string;
}

export interface RunOptions extends ChildOptions {
  /** Which streams go to the terminal and not into the outcome. */
  show?: "all" | "stderr";
}

/** Runs a command to its end, whatever its exit code. */
export async function attempt(command: Command, options: RunOptions = {}): Promise<Outcome> {
  const { show } = options;
  const child = await spawnGroup(
    command,
    ["ignore", show === "all" ? "inherit" : "pipe", show ? "inherit" : "pipe"],
    options,
  );
  const [stdout, stderr] = await Promise.all([
    child.stdout ? text(child.stdout) : "",
    child.stderr ? text(child.stderr) : "",
    once(child, "close"),
  ]);
  return { status: child.exitCode, stdout, stderr };
}

/** Runs a command that must succeed, and returns its output. */
export async function run(command: Command, options?: RunOptions): Promise<string> {
  const { status, stdout, stderr } = await attempt(command, options);
  if (status !== 0) throw new Failure(`${command.join(" ")} failed\n${stderr || stdout}`.trim());
  return stdout;
}
