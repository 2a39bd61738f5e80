import { Bell } from "./bell";
import { h, setAttributes } from "./dom";
import { Inbox } from "./inbox";
import { chooseLanguage, fill, type Language } from "./labels";
import { readNames } from "./names";
import { Panel } from "./panel";
import { place } from "./placement";
import { headline } from "./row";
import { Configurable, type Setting } from "./settings";
import css from "./styles.css";
import { Times } from "./time";
import { Tokens } from "./tokens";
import { warn } from "./warn";
import { type Counts, type Item, NO_COUNTS } from "./wire";

const CLOCK_TICK_MS = 30_000;
const ANNOUNCED_CHARACTERS_MAX = 200;
const ANNOUNCED_MS = 10_000;

/** Where the script came from. A module script cannot tell. */
const scriptUrl = (document.currentScript as HTMLScriptElement | null)?.src;
const defaultServer = scriptUrl?.match(/^(.*)\/widget\.js(\?.*)?$/)?.[1];

// A strict Content-Security-Policy blocks <style>, but not a constructed sheet.
const sheet = new CSSStyleSheet();
sheet.replaceSync(css);

/** `<tidings-inbox>`: joins the page's settings, an inbox, the bell and the panel. */
export class TidingsInbox extends Configurable {
  readonly #frame = h("div", { class: "frame" });
  readonly #announcer = h("div", { class: "unseen", role: "status" });
  readonly #bell = new Bell(() => this.show());
  readonly #panel = new Panel({
    inbox: () => this.#inbox,
    activate: (item, url, event) => this.#activate(item, url, event),
    redraw: () => this.#schedule(),
  });
  readonly #pageLanguage = new MutationObserver(() => this.settingChanged("locale"));
  #inbox?: Inbox;
  #wording?: Language & { times: Times };
  #toldCounts?: string;
  #isScheduled = false;
  #mustRestart = false;
  #mustRetry = false;
  #stopFollowingWindow?: () => void;

  constructor() {
    super();
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [sheet];
    root.append(this.#frame);
    this.#frame.append(this.#bell.element, this.#announcer, this.#panel.element);
    this.#panel.element.addEventListener("close", () => {
      this.#panel.announcer.replaceChildren();
      this.#schedule();
    });
  }

  get counts(): Counts {
    return { ...(this.#inbox?.counts ?? NO_COUNTS) };
  }

  show(): void {
    if (!this.isConnected || this.#panel.element.open) return;
    this.#panel.element.showModal();
    this.#schedule();
  }

  hide(): void {
    this.#panel.element.close();
  }

  connectedCallback(): void {
    this.adoptEarlyProperties();
    this.#pageLanguage.observe(document.documentElement, { attributeFilter: ["lang"] });
    this.settingChanged("locale");
  }

  disconnectedCallback(): void {
    this.#pageLanguage.disconnect();
    this.hide();
    this.#schedule();
  }

  protected settingChanged(name: Setting, before?: unknown): void {
    if (name === "locale" || name === "labels") this.#wording = undefined;
    // Frameworks pass a new function at each render, so only its coming and going counts.
    if (name === "getToken" && !before) this.#mustRetry = true;
    if ((name === "token" || name === "getToken") && before && !this[name]) {
      this.#mustRestart = true;
    } else if (name === "token" && this.token && this.#inbox) {
      this.#inbox.tokens.current = this.token;
      this.#mustRetry = true;
    }
    this.#schedule();
  }

  /** Waits for the running script, so that settings made together take effect together. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    queueMicrotask(() => {
      this.#chooseInbox();
      this.#isScheduled = false;
      this.#draw();
      this.#tellCounts();
    });
  }

  #chooseInbox(): void {
    const server = this.isConnected ? this.server || defaultServer : undefined;
    const recipient = `${this.recipient ?? ""}`;
    const old = this.#inbox;
    if (old && old.server === server && old.recipient === recipient && !this.#mustRestart) {
      if (this.#mustRetry) old.retry();
    } else {
      old?.close();
      this.#announcer.replaceChildren();
      this.#panel.announcer.replaceChildren();
      if (this.isConnected && !server) warn("set `server` to the URL of Tidings");
      if (this.token && !recipient) warn("set `recipient` to the name that the token is for");
      this.#inbox = server && recipient ? this.#openInbox(server, recipient) : undefined;
    }
    this.#mustRestart = this.#mustRetry = false;
    this.#inbox?.watch(this.#panel.showsList);
  }

  #openInbox(server: string, recipient: string): Inbox {
    const tokens = new Tokens(this.token, () => this.getToken?.(recipient));
    return new Inbox(server, recipient, tokens, {
      onChange: () => this.#schedule(),
      onArrival: (item) => this.#announce(item),
      onFailure: () => this.#panel.showFailure(),
    });
  }

  get #words() {
    if (!this.#wording) {
      const pageLocale = this.closest("[lang]")?.getAttribute("lang");
      const wanted = this.locale || pageLocale || document.documentElement.lang;
      const language = chooseLanguage(wanted || navigator.language, this.labels);
      this.#wording = { ...language, times: new Times(language) };
    }
    return this.#wording;
  }

  #draw(): void {
    const { locale, labels, times } = this.#words;
    const isOpen = this.#panel.element.open;
    setAttributes(this.#frame, { lang: locale, "data-theme": this.theme ?? undefined });
    this.#bell.draw(this.counts.unread, isOpen, labels);
    if (isOpen) {
      this.#stopFollowingWindow ??= this.#followWindow();
    } else {
      this.#stopFollowingWindow?.();
      this.#stopFollowingWindow = undefined;
    }
    const naming = {
      categories: readNames(this.categories),
      destinations: readNames(this.destinations),
    };
    this.#panel.draw(labels, times, this.preferences === "off" ? undefined : naming);
  }

  /** Keeps the open panel at the bell, and its times true. */
  #followWindow(): () => void {
    const follow = () => place(this.#panel.element, this.#bell.element);
    const listening = new AbortController();
    const options = { capture: true, signal: listening.signal };
    addEventListener("resize", follow, options);
    addEventListener("scroll", follow, options);
    const clock = setInterval(() => this.#schedule(), CLOCK_TICK_MS);
    follow();
    return () => {
      listening.abort();
      clearInterval(clock);
    };
  }

  #announce(item: Item): void {
    const { labels } = this.#words;
    const region = this.#panel.element.open ? this.#panel.announcer : this.#announcer;
    const summary = headline(item, labels).slice(0, ANNOUNCED_CHARACTERS_MAX);
    const announcement = new Text(fill(labels.arrival, summary));
    region.replaceChildren(announcement);
    // The item may be removed later, and its words must not stay behind.
    setTimeout(() => announcement.remove(), ANNOUNCED_MS);
  }

  #tellCounts(): void {
    const { counts } = this;
    const text = JSON.stringify(counts);
    const isUnknownYet = !this.#toldCounts && this.#inbox?.status !== "live";
    if (isUnknownYet || text === this.#toldCounts) return;
    this.#toldCounts = text;
    this.#emit("tidings-counts", counts);
  }

  #activate(item: Item, url: URL | undefined, click: Event): void {
    const detail = { item: structuredClone(item), url: url?.href ?? null };
    const isHandled = !this.#emit("tidings-click", detail, true);
    if (isHandled) click.preventDefault();
    if (isHandled || url) this.hide();
  }

  #emit(type: string, detail: unknown, cancelable = false): boolean {
    const init = { detail, cancelable, bubbles: true, composed: true };
    return this.dispatchEvent(new CustomEvent(type, init));
  }
}
