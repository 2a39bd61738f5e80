import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const bundle = await readFile(new URL("../../../crates/api/assets/widget.js", import.meta.url));

const STYLE = `
  :root { color-scheme: light dark; font-family: system-ui, sans-serif }
  body { margin: 0 }
  header { display: flex; align-items: center; justify-content: space-between; padding: 8px 20px;
    border-bottom: 1px solid #8884; overflow: hidden; transform: translateX(0) }
  h1 { margin: 0; font-size: 18px }`;

const PAGE = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
  <meta name="viewport" content="width=device-width"><link rel="stylesheet" href="/style.css">
  <link rel="icon" href="/picture.svg"><header><h1>Shop</h1></header><main></main>`;

const PICTURE = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 320 96" width="320" height="96">
  <path fill="#cfe3f7" d="M0 0h320v96H0z"/><circle fill="#f7c65c" cx="190" cy="28" r="14"/>
  <path fill="#5b8f7b" d="M0 96V70l70-40 70 44 40-20 50 22 50-36 40 24v32z"/></svg>`;

/**
 * The application's own site, on another origin than Tidings. Its policy allows no inline script
 * or style and no HTML from strings, so every test also shows that the widget needs none.
 */
export async function startSite(tidingsUrl) {
  const files = new Map([
    ["/style.css", ["text/css", STYLE]],
    ["/picture.svg", ["image/svg+xml", PICTURE]],
    ["/widget.js", ["text/javascript", bundle]],
  ]);
  const policy = [
    "default-src 'none'",
    `script-src 'self' ${tidingsUrl}`,
    "style-src 'self'",
    "img-src 'self'",
    `connect-src ${tidingsUrl}`,
    "require-trusted-types-for 'script'",
  ].join("; ");
  const server = createServer((request, response) => {
    const [type, body] = files.get(request.url) ?? ["text/html", PAGE];
    response.writeHead(200, { "content-type": type, "content-security-policy": policy }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    files,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
