// What the server sends and takes.

export interface Item {
  id: string;
  title: string | null;
  text: string | null;
  url: string | null;
  category: string | null;
  data: unknown;
  image: { url: string; width?: number | null; height?: number | null } | null;
  sender: { id?: string; kind?: string; name?: string; photo?: string };
  sent_at: string;
  /** Sorts as the list does: a newer item's is higher. */
  position: string;
  read: boolean;
  seen: boolean;
  archived: boolean;
  damaged?: boolean;
}

export interface Counts {
  total: number;
  unread: number;
  unseen: number;
}

export interface Page {
  items: Item[];
  next: string | null;
  counts: Counts;
}

/** A part that is missing means all. */
export interface Mute {
  category?: string | null;
  destination?: string | null;
}

export interface QuietHours {
  from: string;
  to: string;
  time_zone?: string | null;
}

export interface Preferences {
  muted: Mute[];
  quiet_hours?: QuietHours | null;
}

export type Marking = Partial<Pick<Item, "read" | "seen" | "archived">>;

export type Selection = { ids: string[] } | { all: true; until: string };

export type Change =
  { type: "item"; item: Item; counts: Counts } | { type: "removed"; id: string; counts: Counts };

export type StreamEvent = Change | ({ type: "snapshot" } & Page);

export const NO_COUNTS: Counts = { total: 0, unread: 0, unseen: 0 };
