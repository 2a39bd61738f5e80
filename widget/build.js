// Writes the bundle that the server embeds. With --check, only compares it with the source.

import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build, transform } from "esbuild";

const GZIPPED_BYTES_MAX = 20_000;
const bundlePath = new URL("../crates/api/assets/widget.js", import.meta.url);

const cssAsText = {
  name: "css-as-text",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path), { loader: "css", minify: true });
      return { contents: code.trim(), loader: "text" };
    });
  },
};

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("src/index.ts", import.meta.url))],
  bundle: true,
  minify: true,
  format: "iife",
  target: "es2022",
  banner: {
    js: "/* <tidings-inbox>, built from widget/ by `npm run build`. MIT OR Apache-2.0. */",
  },
  plugins: [cssAsText],
  write: false,
});
const bundle = outputFiles[0].text;
const gzippedBytes = gzipSync(bundle).length;
console.log(`widget.js: ${gzippedBytes} bytes gzipped`);

function fail(reason) {
  console.error(reason);
  process.exit(1);
}

if (gzippedBytes > GZIPPED_BYTES_MAX) fail(`The limit is ${GZIPPED_BYTES_MAX} bytes.`);
if (!process.argv.includes("--check")) {
  await writeFile(bundlePath, bundle);
} else if (bundle !== (await readFile(bundlePath, "utf8"))) {
  fail("crates/api/assets/widget.js is stale: run `npm run build` in widget/ and commit it.");
}
