import type { Labels } from "./labels";
import type { Names } from "./names";
import type { GetToken } from "./tokens";

export const ATTRIBUTES = [
  "server",
  "recipient",
  "token",
  "locale",
  "theme",
  "categories",
  "destinations",
  "preferences",
] as const;
const PROPERTIES = [...ATTRIBUTES, "getToken", "labels"] as const;

type Attribute = (typeof ATTRIBUTES)[number];
export type Setting = (typeof PROPERTIES)[number];

/**
 * An element whose settings come as attributes or as properties; the later write counts. Properties
 * are not copied to attributes, which keeps a token out of the markup.
 */
export abstract class Configurable extends HTMLElement {
  static readonly observedAttributes = ATTRIBUTES;

  declare server?: string | null;
  declare recipient?: string | null;
  declare token?: string | null;
  declare locale?: string | null;
  declare theme?: string | null;
  declare categories?: Names;
  declare destinations?: Names;
  declare preferences?: string | null;
  declare getToken?: GetToken | null;
  declare labels?: Partial<Labels> | null;

  readonly #values = new Map<Setting, unknown>();

  static {
    for (const name of PROPERTIES) {
      Object.defineProperty(Configurable.prototype, name, {
        get(this: Configurable) {
          return this.#values.get(name);
        },
        set(this: Configurable, value: unknown) {
          const before = this.#values.get(name);
          this.#values.set(name, value);
          if (value !== before) this.settingChanged(name, before);
        },
      });
    }
  }

  protected abstract settingChanged(name: Setting, before: unknown): void;

  attributeChangedCallback(name: Attribute, _before: string | null, value: string | null): void {
    if (!Object.hasOwn(this, name)) this[name] = value;
  }

  /** A property that was set before the script loaded hides the accessor of the same name. */
  protected adoptEarlyProperties(): void {
    for (const name of PROPERTIES.filter((name) => Object.hasOwn(this, name))) {
      const value = this[name];
      delete this[name];
      Reflect.set(this, name, value);
    }
  }
}
