import { button, h, indexAfterKey, setAttributes, setText } from "./dom";
import { VIEWS, type View } from "./feed";
import type { Labels } from "./labels";

/** The switch between views: one stop for Tab, with the arrow keys inside. */
export class Tabs {
  readonly element = h("div", { class: "tabs", part: "tabs", role: "tablist" });
  readonly #tabs;

  constructor(onSelect: (view: View) => void) {
    this.#tabs = VIEWS.map((view, index) => {
      const attributes = { id: view, role: "tab", "aria-controls": "view" };
      const element = button(attributes, () => onSelect(view));
      element.addEventListener("keydown", (event) => {
        const next = indexAfterKey(event, ["ArrowLeft", "ArrowRight"], index, VIEWS.length);
        if (next === undefined) return;
        event.preventDefault();
        const tab = this.#tabs.at(next % VIEWS.length)?.element;
        tab?.focus();
        tab?.click();
      });
      this.element.append(element);
      return { view, element };
    });
  }

  draw(selected: View, labels: Labels): void {
    for (const { view, element } of this.#tabs) {
      const isSelected = view === selected;
      setText(element, labels[view]);
      setAttributes(element, {
        part: isSelected ? "tab selected" : "tab",
        "aria-selected": `${isSelected}`,
        tabindex: isSelected ? "0" : "-1",
      });
    }
  }

  focus(view: View): void {
    this.#tabs[VIEWS.indexOf(view)]?.element.focus();
  }
}
