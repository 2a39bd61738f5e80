import { SignedOut, type Tokens, usable } from "./tokens";
import { warn } from "./warn";
import type { Counts, Marking, Page, Preferences, Selection } from "./wire";

const CALL_MS_MAX = 30_000;

class Refused extends Error {
  constructor(readonly status: number) {
    super(`Tidings answered ${status}`);
  }
}

/** The HTTP calls on one recipient's inbox. */
export class Api {
  constructor(
    private readonly server: string,
    private readonly recipient: string,
    private readonly tokens: Tokens,
  ) {}

  async items(query: Record<string, string>): Promise<Page> {
    return (await this.#call(`items?${new URLSearchParams(query)}`)).json();
  }

  async mark(selection: Selection, marking: Marking): Promise<Counts> {
    const response = await this.#call("mark", {
      ...withJson("POST", { ...selection, ...marking }),
      // Following an item's link leaves the page while it is being marked read.
      keepalive: true,
    });
    return (await response.json()).counts;
  }

  /** Gives no counts if the item was gone already. */
  async delete(id: string): Promise<Counts | undefined> {
    try {
      return (await (await this.#call(`items/${segment(id)}`, { method: "DELETE" })).json()).counts;
    } catch (error) {
      if (error instanceof Refused && error.status === 404) return undefined;
      throw error;
    }
  }

  async preferences(): Promise<Preferences> {
    return (await this.#call("preferences", { cache: "no-store" })).json();
  }

  async setPreferences(preferences: Preferences): Promise<Preferences> {
    return (await this.#call("preferences", withJson("PUT", preferences))).json();
  }

  /** The destinations that a person can mute: the inbox, and those that send mail. */
  async choices(): Promise<string[]> {
    return (await (await this.#call("preferences/choices")).json()).destinations;
  }

  stream(limit: number, signal: AbortSignal): Promise<Response> {
    return this.#call(`stream?limit=${limit}`, { signal });
  }

  async #call(path: string, init: RequestInit = {}): Promise<Response> {
    const url = `${this.server.replace(/(\/v1)?\/*$/, "")}/v1/inboxes/${segment(this.recipient)}/${path}`;
    const send = (token: string) =>
      fetch(url, {
        signal: AbortSignal.timeout(CALL_MS_MAX),
        credentials: "omit",
        ...init,
        headers: { ...init.headers, authorization: `Bearer ${token}` },
      });
    const token = usable(this.tokens.current);
    let response = token ? await send(token) : undefined;
    if (!response || refusesToken(response)) response = await send(await this.tokens.after(token));
    if (refusesToken(response)) {
      warn(`the server refused the token: ${(await response.json().catch(() => ({}))).detail}`);
      throw new SignedOut();
    }
    if (!response.ok) throw new Refused(response.status);
    return response;
  }
}

function withJson(method: string, body: unknown): RequestInit {
  return { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
}

/** 403 is what the previous recipient's token gets. */
function refusesToken({ status }: Response): boolean {
  return status === 401 || status === 403;
}

function segment(name: string): string {
  // Browsers resolve these even when they are percent-encoded, and would call another path.
  if (name === "." || name === "..") throw new Error(`"${name}" cannot be part of a URL`);
  return encodeURIComponent(name);
}
