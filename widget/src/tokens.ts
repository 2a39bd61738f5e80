import { warn } from "./warn";

const RENEWAL_MS_MAX = 15_000;

type MaybeToken = string | null | undefined;

export type GetToken = (recipient: string) => MaybeToken | Promise<MaybeToken>;

/** There is no token that opens the inbox, and trying again will not bring one. */
export class SignedOut extends Error {}

/** A recipient's token is a JWT. Anything else may be the admin key, which a page must never hold. */
export function usable(token: unknown): string | undefined {
  if (typeof token === "string" && /^[\w-]+\.[\w-]+\.[\w-]+$/.test(token.trim())) return token;
  if (token)
    warn(
      "that is not a recipient's token; give the `token` from POST /v1/inboxes/{recipient}/token, never a key",
    );
  return undefined;
}

/** Holds the current token. Calls that find it refused at the same time share one renewal. */
export class Tokens {
  #renewal?: Promise<string>;

  constructor(
    public current: MaybeToken,
    private readonly ask: () => ReturnType<GetToken>,
  ) {}

  /** A token to try in place of `refused`. */
  async after(refused: MaybeToken): Promise<string> {
    const current = usable(this.current);
    if (current && current !== refused) return current;
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #renew(): Promise<string> {
    const tooLate = new Promise<never>((_, reject) => {
      setTimeout(() => reject(new Error("getToken did not answer")), RENEWAL_MS_MAX);
    });
    const answer = Promise.race([tooLate, (async () => this.ask())()]);
    answer.catch((error) => warn("getToken failed, and will be tried again", error));
    const token = usable(await answer);
    if (!token) throw new SignedOut();
    this.current = token;
    return token;
  }
}
