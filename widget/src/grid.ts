import { h, setAttributes } from "./dom";
import type { Labels } from "./labels";
import { type Cell, isMuted } from "./mutes";
import type { Mute } from "./wire";

/** A name, and its label. */
export type Heading = [string, string];

/** Categories by destinations. A ticked box means "send it". */
export class Grid {
  readonly element = h("table", { part: "grid", "aria-describedby": "grid-hint" });
  /** Kept by cell, so that the one with the focus can be found after the table is rebuilt. */
  readonly #boxes = new Map<string, HTMLInputElement>();
  #layout?: string;

  constructor(private readonly onChange: (cell: Cell, isWanted: boolean) => void) {}

  draw(mutes: Mute[], categories: Heading[], columns: Heading[], labels: Labels): void {
    const rows: [string | null, string][] = [[null, labels.everything], ...categories];
    const layout = JSON.stringify([rows, columns, labels.category]);
    if (layout !== this.#layout) this.#build(rows, columns, labels);
    this.#layout = layout;
    for (const [destination, column] of columns) {
      const hasMutes = mutes.some((mute) => (mute.destination ?? destination) === destination);
      for (const [category, row] of rows) {
        const box = this.#box({ category, destination });
        box.checked = !isMuted(mutes, { category, destination });
        box.indeterminate = !category && box.checked && hasMutes;
        setAttributes(box, { "aria-label": `${row}: ${column}` });
      }
    }
  }

  #build(rows: [string | null, string][], columns: Heading[], labels: Labels): void {
    const { activeElement } = this.element.getRootNode() as ShadowRoot;
    const header = (scope: string, label: string) => h("th", { scope }, h("bdi", {}, label));
    const headers = [labels.category, ...columns.map(([, label]) => label)];
    const body = rows.map(([category, label]) => {
      const boxes = columns.map(([destination]) => this.#box({ category, destination }));
      const cells = boxes.map((box) => h("td", {}, h("label", {}, box)));
      return h("tr", {}, header("row", label), ...cells);
    });
    this.element.replaceChildren(
      h("thead", {}, h("tr", {}, ...headers.map((label) => header("col", label)))),
      h("tbody", {}, ...body),
    );
    if (this.element.contains(activeElement)) (activeElement as HTMLElement).focus();
  }

  #box(cell: Cell): HTMLInputElement {
    const key = JSON.stringify(cell);
    const known = this.#boxes.get(key);
    if (known) return known;
    const box = h("input", { type: "checkbox" });
    box.addEventListener("change", () => this.onChange(cell, box.checked));
    this.#boxes.set(key, box);
    return box;
  }
}
