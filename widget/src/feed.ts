import type { Api } from "./api";
import type { Change, Item, Page } from "./wire";

export const PAGE_SIZE = 20;
/** The most that the server lists at once. */
const LIMIT_MAX = 1_000;

export const VIEWS = ["inbox", "unread", "archived"] as const;
export type View = (typeof VIEWS)[number];

export function belongsIn(view: View, item: Item): boolean {
  return view === "archived" ? item.archived : !item.archived && !(view === "unread" && item.read);
}

/** The loaded part of one view, newest first, as the server last told it. */
export class Feed {
  items: Item[] = [];
  next: string | null = null;
  loaded = false;
  failed = false;
  /** Items below this position are left to the pages that are still to come. */
  #horizon = "";
  /** The fetch under way, with the changes that its answer may be too old to hold. */
  #fetch?: { missed: Change[]; reloadAfter: boolean };

  constructor(
    readonly view: View,
    private readonly api: Api,
    private readonly onChange: () => void,
  ) {}

  /** Starts again from a first page. */
  reset(page: Pick<Page, "items" | "next">): void {
    this.#fetch = undefined;
    this.items = page.items;
    this.next = page.next;
    const last = page.items.at(-1);
    this.#horizon = page.next && last ? last.position : "";
    this.loaded = true;
    this.failed = false;
  }

  /** Fetches as much as is loaded again, so that the reader keeps their place. */
  reload(limit = this.items.length): void {
    if (this.#fetch) this.#fetch.reloadAfter = true;
    else void this.#load({ limit: `${Math.min(Math.max(limit, PAGE_SIZE), LIMIT_MAX)}` });
  }

  loadMore(): void {
    if (!this.next || this.#fetch || this.failed) return;
    void this.#load({ limit: `${PAGE_SIZE}`, cursor: this.next });
  }

  apply(change: Change): void {
    this.#fetch?.missed.push(change);
    const id = change.type === "item" ? change.item.id : change.id;
    const index = this.items.findIndex((item) => item.id === id);
    if (change.type === "item" && belongsIn(this.view, change.item)) {
      if (index >= 0) this.items[index] = change.item;
      else this.#insert(change.item);
    } else if (index >= 0) {
      this.items.splice(index, 1);
    }
  }

  #insert(item: Item): void {
    if (item.position < this.#horizon) return;
    const index = this.items.findIndex((other) => other.position < item.position);
    this.items.splice(index < 0 ? this.items.length : index, 0, item);
  }

  async #load(query: { limit: string; cursor?: string }): Promise<void> {
    const fetch = { missed: [], reloadAfter: false };
    this.#fetch = fetch;
    this.failed = false;
    const filter = this.view === "inbox" ? {} : { [this.view]: "true" };
    const page = await this.api.items({ ...query, ...filter }).catch(() => undefined);
    if (this.#fetch !== fetch) return;
    this.#fetch = undefined;
    if (page) {
      const ids = new Set(page.items.map((item) => item.id));
      const kept = query.cursor ? this.items.filter((item) => !ids.has(item.id)) : [];
      this.reset({ items: [...kept, ...page.items], next: page.next });
      for (const change of fetch.missed) this.apply(change);
    } else {
      this.failed = true;
    }
    if (fetch.reloadAfter) this.reload();
    this.onChange();
  }
}
