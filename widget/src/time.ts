import type { Language } from "./labels";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

/** Words times in one language. Formatters are slow to make, so they are kept. */
export class Times {
  readonly #relative: Intl.RelativeTimeFormat;
  readonly #day: Intl.DateTimeFormat;
  readonly #full: Intl.DateTimeFormat;

  constructor(private readonly language: Language) {
    const { locale } = language;
    this.#relative = new Intl.RelativeTimeFormat(locale, { style: "short" });
    this.#day = new Intl.DateTimeFormat(locale, { dateStyle: "medium" });
    this.#full = new Intl.DateTimeFormat(locale, { dateStyle: "long", timeStyle: "short" });
  }

  /** "5 min. ago", or the date after a week. A clock that is behind gives "just now". */
  relative(time: number): string {
    const ageMs = Date.now() - time;
    const ago = (unitMs: number, unit: Intl.RelativeTimeFormatUnit) =>
      this.#relative.format(-Math.floor(ageMs / unitMs), unit);
    if (ageMs < MINUTE_MS) return this.language.labels.justNow;
    if (ageMs < HOUR_MS) return ago(MINUTE_MS, "minute");
    if (ageMs < DAY_MS) return ago(HOUR_MS, "hour");
    return ageMs < 7 * DAY_MS ? ago(DAY_MS, "day") : this.#day.format(time);
  }

  full(time: number): string {
    return this.#full.format(time);
  }
}
