import { h } from "./dom";
import { icon } from "./icons";
import { webUrl } from "./links";
import type { Item } from "./wire";

/** The sender's photo on top of their initials, which show until it loads or if it never does. */
export function avatar({ name = "", photo }: Item["sender"]): HTMLElement {
  const attributes = { class: "avatar", part: "avatar", "aria-hidden": "true" };
  const element = h("span", attributes, initials(name) || icon("bell"), ...picture(photo));
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);
  element.style.setProperty("--hue", `${hue}`);
  return element;
}

/** The item's image, if it has one that can be shown. */
export function image({ image }: Item): HTMLElement[] {
  const size = { width: image?.width?.toString(), height: image?.height?.toString() };
  return picture(image?.url, { class: "image", part: "image", ...size });
}

function picture(source: string | undefined, attributes = {}): HTMLElement[] {
  const src = webUrl(source)?.href;
  if (!src) return [];
  const loading = { loading: "lazy", referrerpolicy: "no-referrer" };
  const element = h("img", { ...attributes, ...loading, alt: "", src });
  element.addEventListener("load", () => element.classList.add("loaded"));
  element.addEventListener("error", () => element.remove());
  return [element];
}

function initials(name: string): string {
  const letters = name.split(/\s+/, 2).map((word) => word.match(/[\p{L}\p{N}]/u)?.[0] ?? "");
  return letters.join("").toUpperCase();
}
