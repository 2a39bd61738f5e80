import { h, indexAfterKey } from "./dom";
import type { Labels } from "./labels";
import { Row, type RowActions } from "./row";
import type { Times } from "./time";
import type { Item } from "./wire";

/** The rows. Each is kept for as long as its item reads the same, so focus and scroll survive updates. */
export class List {
  readonly element = h("ul", { part: "list", role: "list" });
  #rows = new Map<string, Row>();

  constructor(
    private readonly actions: RowActions,
    private readonly redraw: () => void,
  ) {
    this.element.addEventListener("keydown", (event) => {
      const rows = [...this.#rows.values()];
      const index = indexAfterKey(event, ["ArrowUp", "ArrowDown"], this.#focused(), rows.length);
      if (index === undefined) return;
      event.preventDefault();
      rows[index]?.main.focus();
    });
  }

  draw(items: Item[], labels: Labels, times: Times): void {
    const focused = this.#focused();
    const old = this.#rows;
    this.#rows = new Map();
    for (const item of items) {
      // An id comes again with other content after a correction, or a restore from a backup.
      const { id, sent_at, title, text, url, image } = item;
      const key = JSON.stringify([id, sent_at, title, text, url, image]);
      const row = old.get(key) ?? new Row(item, this.actions, this.redraw);
      old.delete(key);
      row.item = item;
      row.draw(labels, times);
      this.#rows.set(key, row);
    }
    for (const row of old.values()) row.element.remove();

    const rows = [...this.#rows.values()];
    let place = this.element.firstChild;
    for (const { element } of rows) {
      if (element === place) place = element.nextSibling;
      else this.element.insertBefore(element, place);
    }
    if (focused >= 0 && this.#focused() < 0) {
      (rows[focused] ?? rows.at(-1))?.main.focus({ preventScroll: true });
    }
  }

  #focused(): number {
    const { activeElement } = this.element.getRootNode() as ShadowRoot;
    return [...this.#rows.values()].findIndex((row) => row.element.contains(activeElement));
  }
}
