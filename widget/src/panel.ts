import { button, h, setAttributes, setLabel, setText } from "./dom";
import type { View } from "./feed";
import { type Naming, PreferenceForm } from "./form";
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
  readonly #openForm = button({ class: "icon", part: "open-preferences" }, () => this.#showForm());
  readonly #back = button({ class: "icon back", part: "back" }, () => this.#hideForm());
  readonly #tabs = new Tabs((view) => this.owner.inbox()?.show(view));
  readonly #banner = this.#notice("banner");
  readonly #state = this.#notice("state");
  readonly #more = this.#notice("more");
  readonly #list: List;
  #form?: PreferenceForm;
  /** Takes the focus once it is drawn. */
  #nextFocus?: HTMLElement;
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
    this.#openForm.append(icon("sliders"));
    this.#back.append(icon("back"));
    this.#scroller.append(this.#list.element, this.#state.element, this.#more.element);
    this.#scroller.addEventListener("scroll", () => this.#loadIfNearEnd());
    const sheet = h(
      "div",
      { class: "sheet" },
      h(
        "div",
        { class: "header", part: "header" },
        this.#back,
        this.#heading,
        this.#markAll,
        this.#openForm,
        this.#close,
      ),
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

  get showsList(): boolean {
    return this.element.open && !this.#form;
  }

  showFailure(): void {
    clearTimeout(this.#failureTimer);
    this.#failureTimer = setTimeout(() => {
      this.#failureTimer = undefined;
      this.owner.redraw();
    }, FAILURE_SHOWN_MS);
  }

  /** With no `naming`, it offers no preferences. */
  draw(labels: Labels, times: Times, naming?: Naming): void {
    const inbox = this.owner.inbox();
    const isOpen = this.element.open;
    const store =
      isOpen && naming && inbox?.status !== "signedOut" ? inbox?.preferences : undefined;
    if (this.#form && this.#form.store !== store) this.#hideForm();
    const form = this.#form;
    // A closed panel has no rows, so it costs nothing and loads no pictures.
    const items = (this.showsList && inbox?.items) || [];
    this.#list.draw(items, labels, times);
    if (!isOpen) {
      this.#view = this.#nextFocus = undefined;
      return;
    }

    const view = inbox?.feed.view ?? "inbox";
    setText(this.#heading, form ? labels.preferences : labels.title);
    setText(this.#markAll, labels.markAllRead);
    this.#markAll.hidden = Boolean(form) || view === "archived" || !inbox?.counts.unread;
    setLabel(this.#close, labels.close);
    setLabel(this.#openForm, labels.preferences);
    setLabel(this.#back, labels.back);
    this.#openForm.hidden = !store || Boolean(form);
    this.#back.hidden = !form;
    this.#tabs.element.hidden = this.#scroller.hidden = Boolean(form);
    if (form && naming) {
      form.store.offer([...naming.categories.keys()]);
      form.draw(naming, labels);
    }
    this.#tabs.draw(view, labels);
    setAttributes(this.#scroller, { "aria-labelledby": view });

    const hasRows = items.length > 0;
    const problem = form ? form.trouble : trouble(inbox);
    const warning = this.#failureTimer ? SAVE_FAILED : problem;
    this.#banner.draw(hasRows || (form && !problem) ? warning : undefined, labels);
    this.#state.draw(hasRows ? undefined : (problem ?? (inbox && emptiness(inbox))), labels);
    this.#more.draw(hasRows && inbox?.feed.next && !problem ? LOADING : undefined, labels);
    setText(this.#troubleAnnouncer, warning ? labels[warning.title] : "");

    if (view !== this.#view) this.#scroller.scrollTop = 0;
    this.#nextFocus?.focus();
    this.#nextFocus = undefined;
    if (!this.#view || this.#hasLostFocus()) {
      if (form) this.#back.focus();
      else this.#tabs.focus(view);
    }
    this.#view = view;
    this.#loadIfNearEnd();
  }

  #showForm(): void {
    const inbox = this.owner.inbox();
    if (!inbox || this.#form) return;
    inbox.preferences.offer(inbox.feed.items.map((item) => item.category));
    inbox.preferences.load();
    this.#form = new PreferenceForm(inbox.preferences, this.owner.redraw);
    this.#scroller.after(this.#form.element);
    this.#nextFocus = this.#back;
  }

  #hideForm(): void {
    this.#form?.element.remove();
    this.#form = undefined;
    this.#nextFocus = this.#openForm;
    this.owner.redraw();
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
    if (this.showsList && isNearEnd) this.owner.inbox()?.feed.loadMore();
  }
}
