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
  children.forEach((child, place) => {
    const here = old.childNodes[place] ?? null;
    const same = child.id ? [...old.children].find(each => each.id === child.id) : !here?.id && here;
    if (same !== here || !same) old.insertBefore(same || child, here);
    if (same) update(same, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

async function refresh() {
  const text = await fetch("/").then(answer => answer.ok ? answer.text() : null).catch(() => null);
  document.querySelector("#silent").hidden = Boolean(text);
  document.body.classList.toggle("stale", !text);
  if (text) {
    const fresh = new DOMParser().parseFromString(text, "text/html");
    localise(fresh);
    update(document.querySelector("main"), fresh.querySelector("main"));
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);

// And through a reload.
for (const card of document.querySelectorAll("details")) card.open = card.id in sessionStorage;
addEventListener("toggle", ({ target }) => {
  target.open ? sessionStorage.setItem(target.id, "") : sessionStorage.removeItem(target.id);
}, true);
