import { h, setText } from "./dom";
import { Grid, type Heading } from "./grid";
import { Hours } from "./hours";
import type { Labels } from "./labels";
import { isMuted } from "./mutes";
import { LOADING, type Message, Notice } from "./notice";
import type { PreferenceStore } from "./preferences";

const INBOX = "inbox";
const LOAD_FAILED: Message = { icon: "offline", title: "preferencesFailed", canRetry: true };

/** What the page calls its categories and destinations. */
export interface Naming {
  categories: Map<string, string>;
  destinations: Map<string, string>;
}

/** The preferences, which the panel shows in place of the list. */
export class PreferenceForm {
  readonly element = h("div", { class: "scroller preferences", part: "preferences" });
  readonly #content = h("div");
  readonly #hint = h("p", { id: "grid-hint" });
  readonly #caveat = h("p");
  readonly #state = new Notice("state", () => this.store.load());
  readonly #grid = new Grid((cell, isWanted) => this.store.setWanted(cell, isWanted));
  readonly #hours: Hours;

  constructor(
    readonly store: PreferenceStore,
    redraw: () => void,
  ) {
    this.#hours = new Hours((hours) => store.setQuietHours(hours), redraw);
    this.#content.append(this.#hint, this.#grid.element, this.#caveat, this.#hours.element);
    this.element.append(this.#state.element, this.#content);
  }

  get trouble(): Message | undefined {
    return this.store.failed ? LOAD_FAILED : undefined;
  }

  draw(naming: Naming, labels: Labels): void {
    const { shown, destinations, categories } = this.store;
    const notice = this.trouble ?? (shown && destinations.length ? undefined : LOADING);
    this.#state.draw(notice, labels);
    this.#content.hidden = Boolean(notice);
    if (notice || !shown) return;

    const mail = destinations.filter((name) => name !== INBOX);
    const usualLabel = (name: string) => {
      if (name === INBOX) return labels.inbox;
      return mail.length === 1 ? labels.email : name;
    };
    const columns = destinations.map(
      (name): Heading => [name, naming.destinations.get(name) || usualLabel(name)],
    );
    const rows = [...new Set([...naming.categories.keys(), ...categories])].map(
      (name): Heading => [name, naming.categories.get(name) || name],
    );
    const hasMutedColumn = destinations.some((destination) =>
      isMuted(shown.muted, { destination }),
    );
    setText(this.#hint, labels.preferencesHint);
    this.#grid.draw(shown.muted, rows, columns, labels);
    setText(this.#caveat, hasMutedColumn && rows.length ? labels.everythingOffHint : "");
    this.#hours.element.hidden = !mail.length;
    this.#hours.draw(shown.quiet_hours, labels);
  }
}
