import { type Http, segment } from "./http.js";
import type {
  Counts,
  InboxPage,
  InboxToken,
  Item,
  Mark,
  Polled,
  Preferences,
  Profile,
  ProfilePatch,
  WithCounts,
} from "./wire.js";

export interface ItemFilter {
  /** The size of a page. */
  limit?: number;
  unread?: boolean;
  unseen?: boolean;
  archived?: boolean;
  category?: string;
}

/** One recipient's inbox. */
export class Inbox {
  readonly #http: Http;
  readonly #path: string;

  constructor(http: Http, recipient: string) {
    this.#http = http;
    this.#path = `/inboxes/${segment(recipient)}`;
  }

  /** One page, newest first. `cursor` is the `next` of the page before. */
  page(filter: ItemFilter & { cursor?: string | null } = {}): Promise<InboxPage> {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(filter)) {
      if (value !== undefined && value !== null) query.set(name, String(value));
    }
    return this.#call("GET", `/items?${query}`);
  }

  /** Every item, newest first, fetched a page at a time. */
  async *items(filter: ItemFilter = {}): AsyncGenerator<Item, void> {
    let cursor: InboxPage["next"];
    do {
      const page: InboxPage = await this.page({ ...filter, cursor });
      yield* page.items;
      cursor = page.next;
    } while (cursor);
  }

  counts(): Promise<Counts> {
    return this.#call("GET", "/counts");
  }

  /** Takes unseen items and marks them seen. Not retried: that would hide a lost answer. */
  poll(): Promise<Polled> {
    return this.#http.postOnce(`${this.#path}/poll`);
  }

  async mark(mark: Mark): Promise<Counts> {
    return (await this.#call<WithCounts>("POST", "/mark", mark)).counts;
  }

  async delete(id: string): Promise<Counts> {
    return (await this.#call<WithCounts>("DELETE", `/items/${segment(id)}`)).counts;
  }

  topics(): Promise<string[]> {
    return this.#topics("GET", "");
  }

  async subscribe(topic: string): Promise<string[]> {
    return this.#topics("PUT", `/${segment(topic)}`);
  }

  async unsubscribe(topic: string): Promise<string[]> {
    return this.#topics("DELETE", `/${segment(topic)}`);
  }

  profile(): Promise<Profile> {
    return this.#call("GET", "/profile");
  }

  /** Changes the fields that are given. `null` clears one. */
  updateProfile(patch: ProfilePatch): Promise<Profile> {
    return this.#call("PATCH", "/profile", patch);
  }

  preferences(): Promise<Preferences> {
    return this.#call("GET", "/preferences");
  }

  /** Replaces them all. */
  setPreferences(preferences: Preferences): Promise<Preferences> {
    return this.#call("PUT", "/preferences", preferences);
  }

  /** Asks the server for a token that opens only this inbox. */
  token(expiresInSeconds = 3600): Promise<InboxToken> {
    return this.#call("POST", "/token", { expires_in: expiresInSeconds });
  }

  async #topics(method: string, path: string): Promise<string[]> {
    return (await this.#call<{ items: string[] }>(method, `/topics${path}`)).items;
  }

  #call<T>(method: string, path: string, body?: unknown): Promise<T> {
    return this.#http.call(method, this.#path + path, body);
  }
}
