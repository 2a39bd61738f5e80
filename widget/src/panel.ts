import { button, h, setAttributes, setLabel, setText } from "./dom";
import type { View } from "./feed";
import { icon } from "./icons";
import type { Inbox } from "./inbox";
import type { Labels } from "./labels";
import { List } from "./list";
import { emptiness, LOADING, Notice, SAVE_FAILED, trouble } from "./notice";
import type { RowActions } from "./row";
import { Tabs } from "./tabs";
import type { Times } from "./time";

const LOAD_AHEAD_PX = 300;
const FAILURE_SHOWN_MS = 6_000;

interface Owner {
  inbox(): Inbox | undefined;
  activate: RowActions["activate"];
  redraw(): void;
}

/**
 * What opens from the bell. As a modal dialog it is above the page's stacking and clipping, and the
 * browser handles Escape and keeps focus out of the page behind.
 */
export class Panel {
  readonly element = h("dialog", { part: "panel", "aria-labelledby": "heading" });
  /** The page is inert while the panel is open, so the panel needs a live region of its own. */
  readonly announcer = h("div", { class: "unseen", role: "status" });
  readonly #troubleAnnouncer = h("div", { class: "unseen", role: "status" });
  readonly #heading = h("h2", { id: "heading", part: "heading" });
  readonly #scroller = h("div", { id: "view", class: "scroller", role: "tabpanel" });
  readonly #markAll = button({ class: "link", part: "mark-all" }, () => {
    this.owner.inbox()?.markAllRead();
  });
  readonly #close = button({ class: "icon", part: "close" }, () => this.element.close());
  readonly #tabs = new Tabs((view) => this.owner.inbox()?.show(view));
  readonly #banner = this.#notice("banner");
  readonly #state = this.#notice("state");
  readonly #more = this.#notice("more");
  readonly #list: List;
  #view?: View;
  #failureTimer?: number;

  constructor(private readonly owner: Owner) {
    const actions: RowActions = {
      activate: owner.activate,
      mark: (id, marking) => owner.inbox()?.mark(id, marking),
      delete: (id) => owner.inbox()?.delete(id),
    };
    this.#list = new List(actions, owner.redraw);
    this.#close.append(icon("close"));
    this.#scroller.append(this.#list.element, this.#state.element, this.#more.element);
    this.#scroller.addEventListener("scroll", () => this.#loadIfNearEnd());
    const sheet = h(
      "div",
      { class: "sheet" },
      h("div", { class: "header", part: "header" }, this.#heading, this.#markAll, this.#close),
      this.#tabs.element,
      this.#banner.element,
      this.#scroller,
    );
    this.element.append(sheet, this.announcer, this.#troubleAnnouncer);
    // The sheet fills the dialog, so only a click on the backdrop has the dialog as its target.
    this.element.addEventListener("click", ({ target }) => {
      if (target === this.element) this.element.close();
    });
  }

  showFailure(): void {
    clearTimeout(this.#failureTimer);
    this.#failureTimer = setTimeout(() => {
      this.#failureTimer = undefined;
      this.owner.redraw();
    }, FAILURE_SHOWN_MS);
  }

  draw(labels: Labels, times: Times): void {
    const inbox = this.owner.inbox();
    const isOpen = this.element.open;
    // A closed panel has no rows, so it costs nothing and loads no pictures.
    const items = (isOpen && inbox?.items) || [];
    this.#list.draw(items, labels, times);
    if (!isOpen) {
      this.#view = undefined;
      return;
    }

    const view = inbox?.feed.view ?? "inbox";
    setText(this.#heading, labels.title);
    setText(this.#markAll, labels.markAllRead);
    this.#markAll.hidden = view === "archived" || !inbox?.counts.unread;
    setLabel(this.#close, labels.close);
    this.#tabs.draw(view, labels);
    setAttributes(this.#scroller, { "aria-labelledby": view });

    const hasRows = items.length > 0;
    const problem = trouble(inbox);
    const warning = this.#failureTimer ? SAVE_FAILED : problem;
    this.#banner.draw(hasRows ? warning : undefined, labels);
    this.#state.draw(hasRows ? undefined : (problem ?? (inbox && emptiness(inbox))), labels);
    this.#more.draw(hasRows && inbox?.feed.next && !problem ? LOADING : undefined, labels);
    setText(this.#troubleAnnouncer, warning ? labels[warning.title] : "");

    if (view !== this.#view) this.#scroller.scrollTop = 0;
    if (!this.#view || this.#hasLostFocus()) this.#tabs.focus(view);
    this.#view = view;
    this.#loadIfNearEnd();
  }

  #notice(kind: "state" | "banner" | "more"): Notice {
    return new Notice(kind, () => this.owner.inbox()?.retry());
  }

  /** Whether the control that had the focus has just been hidden or removed. */
  #hasLostFocus(): boolean {
    const { activeElement } = this.element.getRootNode() as ShadowRoot;
    if (activeElement) return activeElement.closest("[hidden]") !== null;
    return document.activeElement === document.body;
  }

  #loadIfNearEnd(): void {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    const isNearEnd = scrollHeight - scrollTop - clientHeight < LOAD_AHEAD_PX;
    if (this.element.open && isNearEnd) this.owner.inbox()?.feed.loadMore();
  }
}
