import type { Api } from "./api";
import { type Cell, withMute, withoutMute } from "./mutes";
import type { Preferences, QuietHours } from "./wire";

const USUAL_HOURS = { from: "22:00", to: "07:00" };

type Edit = (preferences: Preferences) => Preferences;

/** One recipient's preferences: what is known of them, and how they change. It has no DOM. */
export class PreferenceStore {
  /** It only grows, so that a row stays when its last mute is lifted. */
  readonly categories = new Set<string>();
  destinations: string[] = [];
  failed = false;
  #stored?: Preferences;
  /** Changes that show already, though the server has yet to confirm them. */
  readonly #edits: Edit[] = [];
  /** Calls go one at a time, or a save would undo the one before it. */
  #turn = Promise.resolve();

  constructor(
    private readonly api: Api,
    private readonly listener: { onChange(): void; onFailure(): void },
  ) {}

  get shown(): Preferences | undefined {
    return this.#stored && this.#edits.reduce((before, edit) => edit(before), this.#stored);
  }

  offer(categories: (string | null | undefined)[]): void {
    for (const category of categories) if (category) this.categories.add(category);
  }

  load(): void {
    this.failed = false;
    this.#inTurn(async () => {
      try {
        [this.destinations] = await Promise.all([this.api.choices(), this.#read()]);
      } catch {
        this.failed = true;
      }
    });
  }

  setWanted(cell: Cell, isWanted: boolean): void {
    this.#save((before) => ({
      ...before,
      muted: isWanted
        ? withoutMute(before.muted, cell, [...this.categories], this.destinations)
        : withMute(before.muted, cell),
    }));
  }

  /** What is not given stays as it is stored. */
  setQuietHours(hours: Partial<QuietHours> | null): void {
    const time_zone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
    this.#save((before) => ({
      ...before,
      quiet_hours: hours && { ...USUAL_HOURS, ...before.quiet_hours, ...hours, time_zone },
    }));
  }

  async #read(): Promise<Preferences> {
    const stored = await this.api.preferences();
    this.#stored = stored;
    this.offer(stored.muted.map((mute) => mute.category));
    return stored;
  }

  #save(edit: Edit): void {
    this.#edits.push(edit);
    this.#inTurn(async () => {
      try {
        // Another device, or an unsubscribe link, may have changed them since they were read.
        this.#stored = await this.api.setPreferences(edit(await this.#read()));
      } catch {
        this.listener.onFailure();
      }
      this.#edits.shift();
    });
  }

  #inTurn(work: () => Promise<void>): void {
    this.#turn = this.#turn.then(work).then(this.listener.onChange);
    this.listener.onChange();
  }
}
