const [outcome, mails, frame] = ["#outcome", "#mails", "iframe"].map((name) => document.querySelector(name));
let newest = 0;

async function call(method, path) {
  const response = await fetch(path, { method });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function element(name, textContent) {
  return Object.assign(document.createElement(name), { textContent });
}

function entry(mail) {
  const button = element("button", mail.subject || "(no subject)");
  button.append(element("small", `${mail.to} · ${new Date(mail.at).toLocaleTimeString()}`));
  button.onclick = () => {
    mails.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    frame.srcdoc = mail.html ?? element("pre", mail.text).outerHTML;
  };
  return button;
}

async function showMail() {
  const caught = await call("GET", "/mail");
  mails.prepend(...caught.filter((mail) => mail.number > newest).map(entry));
  while (mails.children.length > caught.length) mails.lastChild.remove();
  newest = caught[0]?.number ?? 0;
  if (!frame.srcdoc) mails.firstChild?.click();
}

document.querySelector("tidings-inbox").getToken = async () => (await call("POST", "/token")).token;

for (const button of document.querySelectorAll("[data-sample]")) {
  button.onclick = async () => {
    outcome.textContent = await call("POST", `/send/${button.dataset.sample}`).then(
      ({ id }) => `Stored as ${id}. Search for it in the console.`,
      (error) => `Not sent: ${error.message}`,
    );
  };
}

for (;;) {
  await showMail().catch(() => (outcome.textContent = "The demo has ended."));
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
