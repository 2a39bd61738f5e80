import { button, h, setAttributes, setText } from "./dom";
import { icon } from "./icons";
import { fill, type Labels } from "./labels";

const BADGE_MAX = 99;

export class Bell {
  readonly element: HTMLElement;
  readonly #badge = h("span", { class: "badge", part: "badge", "aria-hidden": "true", hidden: "" });

  constructor(onClick: () => void) {
    const attributes = { class: "bell", part: "bell", "aria-haspopup": "dialog" };
    this.element = button(attributes, onClick, h("slot", { name: "icon" }, icon("bell")));
    this.element.append(this.#badge);
  }

  draw(unread: number, isOpen: boolean, labels: Labels): void {
    this.#badge.hidden = unread === 0;
    setText(this.#badge, unread > BADGE_MAX ? `${BADGE_MAX}+` : `${unread}`);
    setAttributes(this.element, {
      "aria-label": unread ? fill(labels.bellUnread, unread) : labels.title,
      "aria-expanded": `${isOpen}`,
    });
  }
}
