// Finds the paths that Rust source names. It knows only enough of the language for that, and compiles nothing.

/** A path as written, with `use a::{b, c}` giving one for each leaf. */
export interface Mention {
  /** The module that it stands in, from the crate's root. */
  module: string[];
  path: string[];
  line: number;
  /** The name that a `use` or a `mod` gives it. */
  binds?: string;
}

interface Token {
  text: string;
  line: number;
}

const WORD = /^\w/;
const LEXEME = new RegExp(
  [
    /(?<skipped>\/\/.*|[bc]?r(?<hashes>#*)"[^]*?"\k<hashes>|"(?:\\[^]|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\s+)/u,
    /\/\*|::|\w+|[^]/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "uy",
);

/** Where the block comment that opens at `start` ends. They nest. */
function endOfComment(source: string, start: number): number {
  let depth = 0;
  for (const mark of source.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return start + mark.index + 2;
  }
  return source.length;
}

/** The words and punctuation, without comments, strings and characters. */
function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  for (let start = 0, line = 1; start < source.length;) {
    LEXEME.lastIndex = start;
    const { 0: text, groups } = LEXEME.exec(source)!;
    const end = text === "/*" ? endOfComment(source, start) : LEXEME.lastIndex;
    if (text !== "/*" && !groups?.skipped) tokens.push({ text, line });
    line += source.slice(start, end).split("\n").length - 1;
    start = end;
  }
  return tokens;
}

/** Every path in the file of `fileModule`. A lone word is a path too, and `mod a` reads as `self::a`. */
export function findMentions(source: string, fileModule: string[]): Mention[] {
  const tokens = tokenize(source);
  const mentions: Mention[] = [];
  /** The module inside each open brace. */
  const scopes = [fileModule];
  let next = 0;
  const peek = (): string => tokens[next]?.text ?? "";
  const take = (text: string): boolean => peek() === text && ++next > 0;

  function readTree(module: string[], prefix: string[], isUse: boolean): void {
    if (isUse && take("{")) {
      while (peek() !== "" && !take("}")) if (!take(",")) readTree(module, prefix, isUse);
      return;
    }
    if (next === tokens.length) return;
    const { text, line } = tokens[next++];
    const path = [...prefix, text];
    if (text === "::" || take("::")) return readTree(module, path, isUse);
    const binds = isUse ? (take("as") ? peek() : path.findLast((name) => name !== "self")) : undefined;
    mentions.push({ module, path, line, binds });
  }

  while (next < tokens.length) {
    const module = scopes.at(-1) ?? fileModule;
    if (take("use")) readTree(module, [], true);
    else if (take("mod") && WORD.test(peek())) {
      const { text, line } = tokens[next++];
      mentions.push({ module, path: ["self", text], line, binds: text });
      if (take("{")) scopes.push([...module, text]);
    } else if (take("{")) scopes.push(module);
    else if (take("}")) scopes.pop();
    else if (WORD.test(peek())) readTree(module, [], false);
    else next++;
  }
  return mentions;
}
