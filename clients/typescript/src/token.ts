const utf8 = (text: string) => new TextEncoder().encode(text);

function base64url(bytes: Uint8Array): string {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Makes a token for one inbox with no call. `secret` is the server's `TIDINGS_TOKEN_SECRET`. */
export async function signToken(
  secret: string,
  recipient: string,
  expiresInSeconds = 3600,
): Promise<string> {
  const claims = { sub: recipient, exp: Math.floor(Date.now() / 1000 + expiresInSeconds) };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims]
    .map((part) => base64url(utf8(JSON.stringify(part))))
    .join(".");
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", utf8(secret), hmac, false, ["sign"]);
  const signature = await crypto.subtle.sign(hmac, key, utf8(signed));
  return `${signed}.${base64url(new Uint8Array(signature))}`;
}
