const REPLY_MS = 15_000;

export interface CallOptions {
  /** Sent as a bearer token. */
  token?: string;
  /** A string or bytes go as they are; anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  /** Hangs up when it fires. By default that is after 15 s. */
  signal?: AbortSignal;
}

/** An HTTP reply, read to its end. */
export class Reply {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;

  constructor(response: Response, text: string) {
    this.status = response.status;
    this.headers = response.headers;
    this.text = text;
  }

  /** Throws unless the status is 2xx. */
  ok(): this {
    if (this.status < 200 || this.status > 299) throw new Error(`HTTP ${this.status}: ${this.text.slice(0, 300)}`);
    return this;
  }

  /** The body of a 2xx reply; throws on any other. */
  json<T = unknown>(): T {
    return JSON.parse(this.ok().text);
  }

  /** The cause that an error reply names. */
  get detail(): string {
    return JSON.parse(this.text).detail;
  }
}

export async function call(method: string, url: string, options: CallOptions = {}): Promise<Reply> {
  const { token, body, headers, signal = AbortSignal.timeout(REPLY_MS) } = options;
  const raw = typeof body === "string" || body instanceof Uint8Array;
  const response = await fetch(url, {
    method,
    signal,
    redirect: "manual",
    body: raw ? (body as string | Uint8Array<ArrayBuffer>) : JSON.stringify(body),
    headers: {
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
      ...(body !== undefined && { "content-type": "application/json" }),
      ...headers,
    },
  });
  return new Reply(response, await response.text());
}
