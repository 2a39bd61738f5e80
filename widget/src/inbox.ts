import { Api } from "./api";
import { Connection, type Status } from "./connection";
import { belongsIn, Feed, PAGE_SIZE, type View } from "./feed";
import { PreferenceStore } from "./preferences";
import type { Tokens } from "./tokens";
import { type Counts, type Item, type Marking, NO_COUNTS, type StreamEvent } from "./wire";

/** How many items may pile up behind a closed panel before the older ones are let go. */
const UNWATCHED_ITEMS_MAX = 5 * PAGE_SIZE;

interface Listener {
  onChange(): void;
  onArrival(item: Item): void;
  onFailure(): void;
}

/** A change that shows already, though the server has yet to confirm it. */
interface Edit {
  ids: Set<string>;
  effect: Marking | "delete";
}

/** One recipient's inbox: what is known of it, and what can be done to it. It has no DOM. */
export class Inbox {
  status: Status = "connecting";
  counts = NO_COUNTS;
  feed: Feed;
  readonly preferences: PreferenceStore;
  readonly #api: Api;
  readonly #connection: Connection;
  readonly #edits = new Set<Edit>();
  #watched = false;
  #eventCount = 0;
  #seenUntil?: string;

  constructor(
    readonly server: string,
    readonly recipient: string,
    readonly tokens: Tokens,
    private readonly listener: Listener,
  ) {
    this.#api = new Api(server, recipient, tokens);
    this.preferences = new PreferenceStore(this.#api, listener);
    this.feed = this.#newFeed("inbox");
    this.#connection = new Connection({
      open: (signal) => this.#api.stream(PAGE_SIZE, signal),
      onEvent: (event) => this.#receive(event),
      onStatus: (status) => this.#setStatus(status),
    });
    this.#connection.wake();
  }

  /** What to show: the feed, with the unconfirmed edits on top. */
  get items(): Item[] {
    let items = this.feed.items;
    for (const { ids, effect } of this.#edits) {
      items = items.flatMap((item) => {
        if (!ids.has(item.id)) return item;
        return effect === "delete" ? [] : { ...item, ...effect };
      });
    }
    return items.filter((item) => belongsIn(this.feed.view, item));
  }

  close(): void {
    this.#watched = false;
    this.#connection.close();
  }

  /** Says whether the person has the list in front of them. */
  watch(watched: boolean): void {
    if (watched === this.#watched) return;
    this.#watched = watched;
    this.#seenUntil = undefined;
    if (watched) this.retry();
    else this.show("inbox");
  }

  show(view: View): void {
    if (view === this.feed.view) return;
    this.feed = this.#newFeed(view);
    if (this.status !== "signedOut") this.feed.reload();
    this.#changed();
  }

  retry(): void {
    this.#connection.wake();
    if (this.feed.failed) this.feed.reload();
    this.#changed();
  }

  mark(id: string, marking: Marking): void {
    void this.#edit([id], marking, () => this.#api.mark({ ids: [id] }, marking));
  }

  /** Spares what has arrived but is not in the list yet. */
  markAllRead(): void {
    const ids = this.feed.items.map((item) => item.id);
    const [until] = ids;
    if (until === undefined) return;
    void this.#edit(ids, { read: true }, () =>
      this.#api.mark({ all: true, until }, { read: true }),
    );
  }

  delete(id: string): void {
    void this.#edit([id], "delete", () => this.#api.delete(id));
  }

  #newFeed(view: View): Feed {
    return new Feed(view, this.#api, () => this.#changed());
  }

  #changed(): void {
    this.#markSeen();
    this.listener.onChange();
  }

  #setStatus(status: Status): void {
    if (status === this.status) return;
    this.status = status;
    this.#seenUntil = undefined;
    if (status === "signedOut") {
      this.counts = NO_COUNTS;
      this.feed = this.#newFeed("inbox");
    }
    this.#changed();
  }

  #receive(event: StreamEvent): void {
    const { feed } = this;
    const grew = event.counts.unseen > this.counts.unseen;
    this.#eventCount++;
    this.counts = event.counts;
    if (event.type !== "snapshot") {
      feed.apply(event);
      if (event.type === "item" && grew && !event.item.seen) this.listener.onArrival(event.item);
      if (!this.#watched && feed.items.length > UNWATCHED_ITEMS_MAX) feed.reload(PAGE_SIZE);
    } else if (feed.view !== "inbox") {
      feed.reload();
    } else if (this.#watched && event.next && feed.items.length > event.items.length) {
      feed.reload();
    } else {
      feed.reset(event);
    }
    this.#changed();
  }

  #markSeen(): void {
    const until = this.feed.items[0]?.id;
    const isInSight = this.#watched && this.status === "live" && this.feed.view !== "archived";
    if (!isInSight || !this.counts.unseen || !until || until === this.#seenUntil) return;
    this.#seenUntil = until;
    // Nobody asked for this, so nobody is told if it fails. The next opening tries again.
    this.#api.mark({ all: true, until }, { seen: true }).catch(() => {});
  }

  async #edit(ids: string[], effect: Edit["effect"], call: () => Promise<Counts | undefined>) {
    const edit = { ids: new Set(ids), effect };
    const { feed } = this;
    const before = feed.items.filter((item) => edit.ids.has(item.id));
    const eventCount = this.#eventCount;
    this.#edits.add(edit);
    this.#changed();
    try {
      const answered = await call();
      // What the stream has said meanwhile may be newer than this answer, so it stands.
      if (answered && eventCount === this.#eventCount && feed === this.feed) this.counts = answered;
      const { counts } = this;
      for (const item of before.filter((item) => feed.items.includes(item))) {
        if (effect === "delete") feed.apply({ type: "removed", id: item.id, counts });
        else feed.apply({ type: "item", item: { ...item, ...effect }, counts });
      }
    } catch {
      this.listener.onFailure();
    }
    this.#edits.delete(edit);
    this.#changed();
  }
}
