import type { Request } from "../history.ts";

export type Rule =
  | "final state"
  | "counts equal rows"
  | "tiers agree"
  | "regions agree"
  | "own likes"
  | "fresh counts"
  | "one reaction"
  | "fresh items"
  | "no hang"
  | "stays up"
  | "recovers";

export interface Violation {
  rule: Rule;
  detail: string;
}

export function seconds(milliseconds: number): string {
  return `${(milliseconds / 1000).toFixed(2)} s`;
}

export function violatedBy(request: Request, rule: Rule, detail: string): Violation {
  return { rule, detail: `at ${seconds(request.start)} ${request.door} ${detail}` };
}
