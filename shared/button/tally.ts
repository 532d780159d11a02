/** What a viewer says of a subject. The amount is 0 for nothing, and the reaction is "" for a plain like. */
export type Said = [reaction: string, amount: number];

export const NOTHING: Said = ["", 0];

export interface Tally {
  count: number;
  reactions?: Record<string, number>;
  score?: number;
}

/** What a tally will be once one viewer has changed their mind. Only the server knows the weights of the score. */
export function changed(tally: Tally, from: Said, to: Said): Tally {
  const reactions = tally.reactions && { ...tally.reactions };
  if (reactions) {
    if (from[0] in reactions) reactions[from[0]] = Math.max(0, reactions[from[0]] - from[1]);
    if (to[0] in reactions) reactions[to[0]] = Math.max(to[1], reactions[to[0]] + to[1]);
  }
  const [was, is] = [Math.sign(from[1]), Math.sign(to[1])];
  return { ...tally, count: Math.max(is, tally.count - was + is), reactions };
}
