// Only what has changed is touched, so the scroll position, the focus and open cards all stay.
function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (!old.attributes) return old.nodeValue === fresh.nodeValue || (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    fresh.hasAttribute(name) ? old.setAttribute(name, fresh.getAttribute(name)) : old.removeAttribute(name);
  }
  const children = [...fresh.childNodes], ids = new Set(children.map(each => each.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let here = old.firstChild;
  function pass() {
    const passed = here;
    here = here.nextSibling;
    return passed;
  }
  for (const child of children) {
    const same = child.id ? [...old.children].find(each => each.id === child.id) : !here?.id && here;
    // Moving an element would reset its scroll and focus, so what is in its way goes instead.
    while (same && here !== same && !here.id) pass().remove();
    same && here === same ? pass() : old.insertBefore(same || child, here);
    if (same) update(same, child);
  }
  while (here) pass().remove();
}

// New runs come in at the top of a list, and not every browser makes up for that.
function keepingPlace(change) {
  const below = (row, list) => row.getBoundingClientRect().top - list.getBoundingClientRect().top;
  const places = [...document.querySelectorAll(".rows")].filter(list => list.scrollTop).map(list => {
    const row = [...list.children].find(each => below(each, list) >= 0) ?? list.lastElementChild;
    return [list, row, below(row, list)];
  });
  change();
  for (const [list, row, was] of places) if (row.isConnected) list.scrollTop += below(row, list) - was;
}

async function refresh() {
  const text = await fetch("/", { signal: AbortSignal.timeout(5000) })
    .then(answer => answer.ok ? answer.text() : null).catch(() => null);
  document.querySelector("#silent").hidden = Boolean(text);
  document.body.classList.toggle("stale", !text);
  const fresh = text && new DOMParser().parseFromString(text, "text/html");
  document.title = fresh ? fresh.title : "No answer · gtefuzz";
  if (fresh) {
    localise(fresh);
    keepingPlace(() => update(document.querySelector("main"), fresh.querySelector("main")));
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);

// And through a reload.
for (const card of document.querySelectorAll("details")) card.open = card.id in sessionStorage;
addEventListener("toggle", ({ target }) => {
  target.open ? sessionStorage.setItem(target.id, "") : sessionStorage.removeItem(target.id);
}, true);
for (const list of document.querySelectorAll(".rows")) list.scrollTop = sessionStorage[list.id] ?? 0;
addEventListener("pagehide", () => {
  for (const list of document.querySelectorAll(".rows")) sessionStorage[list.id] = list.scrollTop;
});
