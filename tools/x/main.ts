// Runs `./x NAME`: each file in commands/ is the command of that name.

import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { Failure } from "../stack/failure.ts";

/** What a file in commands/ exports. */
interface Command {
  /** The first line says what the command does. */
  help: string;
  main(args: string[]): Promise<void>;
}

const names = readdirSync(join(import.meta.dirname, "commands")).map((file) => basename(file, ".ts"));
const load = (name: string): Promise<Command> => import(`./commands/${name}.ts`);
const asksForHelp = (word: string): boolean => word === "--help" || word === "-h";

async function dispatch([name = "help", ...args]: string[]): Promise<void> {
  if (name === "help" || asksForHelp(name)) {
    console.log("Usage: ./x COMMAND [--help]\n");
    for (const each of names) console.log(`  ${each.padEnd(7)} ${(await load(each)).help.split("\n")[0]}`);
    return;
  }
  if (!names.includes(name)) throw new Failure(`unknown command "${name}"; the commands are ${names.join(", ")}`);
  const command = await load(name);
  if (asksForHelp(args[0])) console.log(command.help);
  else await command.main(args);
}

try {
  await dispatch(process.argv.slice(2));
} catch (error) {
  const { code, message } = error as NodeJS.ErrnoException;
  const expected = error instanceof Failure || `${code}`.startsWith("ERR_PARSE_ARGS");
  console.error(expected ? `x: ${message}` : error);
  // Servers that were still starting would keep this process alive.
  process.exit(1);
}
