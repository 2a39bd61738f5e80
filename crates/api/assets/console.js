// The pages work without this. It keeps what is marked `data-live` up to date, and copies keys.

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const liveSwitch = document.getElementById("live");
const staleNote = document.getElementById("stale");
let updatedAt = new Date();

/** Changes only what differs, so that focus and selections stay where they are. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element) || old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  for (const [index, child] of freshes.entries()) {
    if (olds[index]) patch(olds[index], child);
    else old.append(child);
  }
  for (const child of olds.slice(freshes.length)) child.remove();
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // The session has ended.
  if (response.redirected) return location.reload();
  if (!response.ok) throw new Error(`status ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    patch(region, page.getElementById(region.id));
  }
  updatedAt = new Date();
}

async function keepLive() {
  while (document.querySelector("[data-live]")) {
    if (liveSwitch) liveSwitch.hidden = false;
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (document.hidden || liveSwitch?.ariaPressed === "false") continue;
    try {
      await refresh();
      staleNote.hidden = true;
    } catch (error) {
      const time = updatedAt.toISOString().slice(11, 19);
      const note = `This page shows the state at ${time} UTC: it cannot be updated (${error.message}).`;
      if (staleNote.hidden) Object.assign(staleNote, { textContent: note, hidden: false });
    }
  }
  liveSwitch?.remove();
}

liveSwitch?.addEventListener("click", () => {
  liveSwitch.ariaPressed = String(liveSwitch.ariaPressed === "false");
});

// Browsers offer the clipboard only on https and localhost.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// A reload must not say again that something was just done.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  for (const name of ["done", "count"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

keepLive();
