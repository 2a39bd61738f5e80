import { button, h, setText } from "./dom";
import { type IconName, icon, setIcon } from "./icons";
import type { Inbox } from "./inbox";
import type { Labels } from "./labels";

export interface Message {
  icon: IconName;
  title: keyof Labels;
  hint?: keyof Labels;
  canRetry?: boolean;
}

export const LOADING: Message = { icon: "spinner", title: "loading" };
export const SAVE_FAILED: Message = { icon: "offline", title: "saveFailed" };

/** What keeps the list from being up to date, if anything. */
export function trouble(inbox: Inbox | undefined): Message | undefined {
  if (!inbox || inbox.status === "signedOut") {
    return { icon: "lock", title: "signedOut", hint: "signedOutHint" };
  }
  if (inbox.status === "offline") {
    return { icon: "offline", title: "offline", hint: "offlineHint", canRetry: true };
  }
  return inbox.feed.failed ? { icon: "offline", title: "loadFailed", canRetry: true } : undefined;
}

/** Why a list with no trouble has no rows. */
export function emptiness({ feed }: Inbox): Message {
  if (!feed.loaded || feed.next) return LOADING;
  const icon = ({ inbox: "bell", unread: "check", archived: "archive" } as const)[feed.view];
  return { icon, title: `${feed.view}Empty`, hint: `${feed.view}EmptyHint` };
}

/** Shows a message in place of the list (`state`), above it (`banner`) or below it (`more`). */
export class Notice {
  readonly element: HTMLElement;
  readonly #icon = icon("spinner");
  readonly #title = h("strong");
  readonly #hint = h("span");
  readonly #retry: HTMLElement;

  constructor(kind: "state" | "banner" | "more", onRetry: () => void) {
    this.#retry = button({ class: "link" }, onRetry);
    const children = [this.#icon, this.#title, this.#hint, this.#retry];
    this.element = h("div", { class: kind, part: kind }, ...children);
  }

  draw(message: Message | undefined, labels: Labels): void {
    this.element.hidden = !message;
    if (!message) return;
    setIcon(this.#icon, message.icon);
    setText(this.#title, labels[message.title]);
    setText(this.#hint, message.hint ? labels[message.hint] : "");
    setText(this.#retry, labels.retry);
    this.#retry.hidden = !message.canRetry;
  }
}
