/** Resolves `text` against the page. Anything that is not then an http(s) URL gives nothing. */
export function webUrl(text: string | null | undefined): URL | undefined {
  if (!text?.trim()) return undefined;
  try {
    const url = new URL(text, document.baseURI);
    return url.protocol === "https:" || url.protocol === "http:" ? url : undefined;
  } catch {
    return undefined;
  }
}
