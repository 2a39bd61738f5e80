const RENEWAL_MS_MAX = 15_000;

type MaybeToken = string | null | undefined;

export type GetToken = (recipient: string) => MaybeToken | Promise<MaybeToken>;

/** There is no token that opens the inbox, and trying again will not bring one. */
export class SignedOut extends Error {}

/** Holds the current token. Calls that find it refused at the same time share one renewal. */
export class Tokens {
  #renewal?: Promise<string>;

  constructor(
    public current: MaybeToken,
    private readonly ask: () => ReturnType<GetToken>,
  ) {}

  /** A token to try in place of `refused`. */
  async after(refused: MaybeToken): Promise<string> {
    if (this.current && this.current !== refused) return this.current;
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #renew(): Promise<string> {
    const tooLate = new Promise<never>((_, reject) => {
      setTimeout(() => reject(new Error("getToken did not answer")), RENEWAL_MS_MAX);
    });
    const token = await Promise.race([tooLate, (async () => this.ask())()]);
    if (!token) throw new SignedOut();
    this.current = token;
    return token;
  }
}
