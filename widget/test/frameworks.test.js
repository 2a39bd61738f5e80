import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { eventually, scene } from "./support/scene.js";

// Each shows the unread count from the widget's event, and renders again when it changes.
const APPS = {
  React: `
    import { createElement as h, useState } from "react";
    import { flushSync } from "react-dom";
    import { createRoot } from "react-dom/client";
    function App({ server, recipient, token }) {
      const [unread, setUnread] = useState();
      return h("div", null, h("output", null, unread), h("tidings-inbox", {
        server, recipient,
        ref: (element) => { if (element) element.getToken = async () => token; },
        "ontidings-counts": (event) => setUnread(event.detail.unread),
      }));
    }
    const root = createRoot(document.querySelector("main"));
    window.render = (props) => flushSync(() => root.render(h(App, props)));`,
  Vue: `
    import { h, ref, render } from "vue";
    const unread = ref();
    const App = ({ server, recipient, token }) => h("div", [h("output", unread.value),
      h("tidings-inbox", {
        server, recipient,
        ".getToken": async () => token,
        onTidingsCounts: (event) => { unread.value = event.detail.unread; },
      })]);
    App.props = ["server", "recipient", "token"];
    window.render = (props) => render(h(App, props), document.querySelector("main"));`,
};

for (const [framework, contents] of Object.entries(APPS)) {
  for (const order of ["before", "after"]) {
    test(`${framework} mounts it ${order} the script has loaded`, async (t) => {
      const { tidings, site, page, inbox, settings, addScript } = await scene(t);
      const resolveDir = fileURLToPath(new URL(".", import.meta.url));
      const app = await build({ stdin: { contents, resolveDir }, bundle: true, write: false });
      site.files.set("/app.js", ["text/javascript", app.outputFiles[0].text]);
      const render = (props) => page.evaluate((props) => window.render(props), props);
      const output = () => page.locator("output").textContent();
      const other = tidings.inbox("other");
      await inbox.send("one");
      await other.send("a", "b", "c");

      await addScript("/app.js");
      if (order === "after") await addScript("/widget.js");
      await render(await settings());
      if (order === "before") await addScript("/widget.js");
      await eventually(output, "1");
      await inbox.send("two");
      await eventually(output, "2");
      await render({ server: tidings.url, recipient: other.recipient, token: await other.token() });
      await eventually(output, "3");
    });
  }
}
