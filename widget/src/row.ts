import { button, h, setAttributes, setLabel, setText } from "./dom";
import { icon, setIcon } from "./icons";
import type { Labels } from "./labels";
import { webUrl } from "./links";
import { avatar, image } from "./pictures";
import type { Times } from "./time";
import type { Item, Marking } from "./wire";

/** Longer text starts folded. */
const UNFOLDED_CHARACTERS_MAX = 280;
const UNFOLDED_LINES_MAX = 6;

export interface RowActions {
  /** A plain click or Enter. Cancelling `event` keeps the browser from following the link. */
  activate(item: Item, url: URL | undefined, event: Event): void;
  mark(id: string, marking: Marking): void;
  delete(id: string): void;
}

export function headline(item: Item, labels: Labels): string {
  return item.damaged ? labels.damaged : item.title || item.text || labels.untitled;
}

let rowCount = 0;

/** One item of the list. Its state, age and language change; a correction makes a new row. */
export class Row {
  readonly element: HTMLElement;
  /** The link, or a button if the item has none. */
  readonly main: HTMLElement;
  readonly #headline = h("span");
  readonly #unreadNote = h("span", { class: "unseen" });
  readonly #time = h("time", { part: "time" });
  readonly #readIcon = icon("check");
  readonly #archiveIcon = icon("archive");
  readonly #question = h("span");
  readonly #read: HTMLElement;
  readonly #archive: HTMLElement;
  readonly #delete: HTMLElement;
  readonly #fold: HTMLElement;
  #folded: boolean;
  #confirming = false;

  constructor(
    public item: Item,
    actions: RowActions,
    redraw: () => void,
  ) {
    const id = `row-${rowCount++}`;
    const action = { class: "icon", part: "action", "aria-describedby": id };
    const toggle = (state: "read" | "archived") => () =>
      actions.mark(item.id, { [state]: !this.item[state] });
    const confirm = (confirming: boolean) => {
      this.#confirming = confirming;
      redraw();
    };
    this.#read = button(action, toggle("read"), this.#readIcon);
    this.#archive = button(action, toggle("archived"), this.#archiveIcon);
    this.#delete = button(
      action,
      () => (this.#confirming ? actions.delete(item.id) : confirm(true)),
      icon("trash"),
      this.#question,
    );
    for (const type of ["blur", "mouseleave"]) {
      this.#delete.addEventListener(type, () => confirm(false));
    }

    const text = item.text ?? "";
    this.#folded =
      text.length > UNFOLDED_CHARACTERS_MAX || text.split("\n").length > UNFOLDED_LINES_MAX;
    this.#fold = button({ class: "link fold", "aria-describedby": id }, () => {
      this.#folded = !this.#folded;
      redraw();
    });

    this.main = this.#buildMain(actions);
    setAttributes(this.#headline, { id, class: item.title ? "title" : "text", dir: "auto" });
    const sender = h("bdi", { class: "sender", part: "sender" }, item.sender.name ?? "");
    const buttons = h("div", { class: "actions" }, this.#read, this.#archive, this.#delete);
    const body = h("div", { class: "body" }, this.main);
    if (item.title && text) body.append(h("p", { class: "text", part: "text", dir: "auto" }, text));
    if (this.#folded) body.append(this.#fold);
    body.append(...image(item), h("div", { class: "meta" }, sender, this.#time, buttons));
    this.element = h("li", { class: "item" }, avatar(item.sender), body);
  }

  draw(labels: Labels, times: Times): void {
    const { read, archived, sent_at } = this.item;
    const time = Date.parse(sent_at);
    setAttributes(this.element, { part: read ? "item" : "item unread" });
    this.element.classList.toggle("unread", !read);
    this.element.classList.toggle("folded", this.#folded);
    setText(this.#headline, headline(this.item, labels));
    setText(this.#unreadNote, read ? "" : `${labels.unread}: `);
    setText(this.#time, times.relative(time));
    setAttributes(this.#time, { datetime: sent_at, title: times.full(time) });
    setIcon(this.#readIcon, read ? "dot" : "check");
    setLabel(this.#read, read ? labels.markUnread : labels.markRead);
    setIcon(this.#archiveIcon, archived ? "restore" : "archive");
    setLabel(this.#archive, archived ? labels.unarchive : labels.archive);
    setLabel(this.#delete, this.#confirming ? labels.confirmDelete : labels.delete);
    setText(this.#question, this.#confirming ? labels.confirmDelete : "");
    this.#delete.classList.toggle("confirming", this.#confirming);
    setText(this.#fold, this.#folded ? labels.showMore : labels.showLess);
  }

  #buildMain(actions: RowActions): HTMLElement {
    const url = webUrl(this.item.url);
    const elsewhere = url?.origin !== location.origin && { target: "_blank", rel: "noreferrer" };
    const main: HTMLElement = url
      ? h("a", { href: url.href, ...elsewhere })
      : h("button", { type: "button" });
    setAttributes(main, { class: "main", part: "title" });
    main.append(this.#unreadNote, this.#headline);
    const onClick = (event: MouseEvent) => {
      if (event.button > 1) return;
      if (!this.item.read) actions.mark(this.item.id, { read: true });
      const wantsNewTab = event.button === 1 || event.ctrlKey || event.metaKey || event.shiftKey;
      if (!wantsNewTab) actions.activate(this.item, url, event);
    };
    main.addEventListener("click", onClick);
    main.addEventListener("auxclick", onClick);
    return main;
  }
}
