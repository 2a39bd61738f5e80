type Attributes = Record<string, string | undefined>;

/** Builds an element. Strings become text nodes, so nothing that is passed in is ever parsed. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

export function setAttributes(element: Element, attributes: Attributes): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) element.removeAttribute(name);
    else if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/** Leaves equal text alone: a rewrite drops the selection and makes screen readers repeat it. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export function button(attributes: Attributes, onClick: () => void, ...children: Node[]) {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/** Names a button that shows only an icon. */
export function setLabel(element: Element, label: string): void {
  setAttributes(element, { "aria-label": label, title: label });
}

/** The index that a navigation key leads to from `index`, if it is one. */
export function indexAfterKey(
  event: KeyboardEvent,
  [back, forward]: [string, string],
  index: number,
  length: number,
): number | undefined {
  if (event.altKey || event.ctrlKey || event.metaKey) return undefined;
  return { [back]: index - 1, [forward]: index + 1, Home: 0, End: length - 1 }[event.key];
}
