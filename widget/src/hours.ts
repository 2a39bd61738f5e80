import { h, setText } from "./dom";
import { fill, type Labels } from "./labels";
import type { QuietHours } from "./wire";

/** The controls for quiet hours. */
export class Hours {
  readonly element = h("div", { class: "hours", part: "quiet-hours" });
  readonly #switch = h("input", { type: "checkbox", "aria-describedby": "hours-hint" });
  readonly #title = h("strong");
  readonly #hint = h("p", { id: "hours-hint" });
  readonly #times = h("div", { class: "times", role: "group", "aria-labelledby": "hours-hint" });
  readonly #zone = h("p");
  readonly #mistake = h("p", { class: "mistake", role: "status" });
  readonly #ends = (["from", "to"] as const).map((name) => ({
    name,
    label: h("span"),
    input: h("input", { type: "time" }),
    drawn: "",
  }));

  constructor(onChange: (hours: Partial<QuietHours> | null) => void, redraw: () => void) {
    this.#switch.addEventListener("change", () => onChange(this.#switch.checked ? {} : null));
    for (const { label, input } of this.#ends) {
      input.addEventListener("change", () => {
        if (this.#isUsable()) onChange(this.#changes());
        else redraw();
      });
      this.#times.append(h("label", {}, label, input));
    }
    // Times that could not be saved go back once the person leaves them.
    this.#times.addEventListener("focusout", ({ relatedTarget }) => {
      if (this.#isUsable() || this.#times.contains(relatedTarget as Node | null)) return;
      for (const end of this.#ends) end.input.value = end.drawn;
      redraw();
    });
    const heading = h("label", {}, this.#switch, this.#title);
    this.element.append(heading, this.#hint, this.#times, this.#mistake, this.#zone);
  }

  draw(hours: QuietHours | null | undefined, labels: Labels): void {
    this.#switch.checked = Boolean(hours);
    this.#times.hidden = !hours;
    for (const end of this.#ends) {
      const time = hours ? forInput(hours[end.name]) : "";
      // Writing to a field would drop what is half typed in it.
      if (time !== end.drawn && time !== end.input.value) end.input.value = time;
      end.drawn = time;
      setText(end.label, labels[end.name]);
    }
    setText(this.#title, labels.quietHours);
    setText(this.#hint, labels.quietHoursHint);
    setText(this.#mistake, hours && !this.#isUsable() ? labels.quietHoursInvalid : "");
    setText(this.#zone, hours?.time_zone ? fill(labels.timeZone, hours.time_zone) : "");
  }

  #isUsable(): boolean {
    const [from, to] = this.#ends.map(({ input }) => input.value);
    return Boolean(from && to && from !== to);
  }

  #changes(): Partial<QuietHours> {
    const changed = this.#ends.filter(({ input, drawn }) => input.value !== drawn);
    return Object.fromEntries(changed.map(({ name, input }) => [name, input.value]));
  }
}

/** The server also takes `7:00`, `24:00` and seconds. */
function forInput(time: string): string {
  const parts = time.split(":", 2).map((part) => part.trim().padStart(2, "0"));
  return parts.join(":").replace(/^24/, "00");
}
