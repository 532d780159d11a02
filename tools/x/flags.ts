import { Failure } from "../stack/index.ts";

export function integerFlag(name: string, text: string, least: number, most: number): number {
  const value = Number(text);
  if (/^\d+$/.test(text) && value >= least && value <= most) return value;
  throw new Failure(`--${name} must be a whole number from ${least} to ${most}, not "${text}"`);
}

export function choiceFlag<const T extends string>(name: string, text: string, choices: readonly T[]): T {
  const choice = choices.find((each) => each === text);
  if (choice) return choice;
  const any = new Intl.ListFormat("en", { type: "disjunction" }).format(choices);
  throw new Failure(`--${name} must be ${any}, not "${text}"`);
}
