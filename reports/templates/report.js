// The filter lives in the address, so that a link keeps it. Any other fragment names a card,
// and leaves the filter be unless it hides that card.
const filter = document.querySelector("#filter");
const menus = [...filter?.querySelectorAll("select") ?? []];
const chosen = () => menus.filter(menu => menu.value).map(menu => [menu.name, menu.value]);

function applyFilter() {
  const named = document.getElementById(location.hash.slice(1));
  const wanted = new URLSearchParams(named && !named.hidden ? chosen() : location.hash.slice(1));
  for (const menu of menus) {
    const text = (wanted.get(menu.name) ?? "").toLowerCase();
    const known = [...menu.options].find(each => each.value.toLowerCase() === text);
    menu.value = (known ?? menu.appendChild(new Option(wanted.get(menu.name)))).value;
  }
  for (const each of document.querySelectorAll("[data-state]")) {
    each.hidden = !menus.every(menu => !menu.value || each.dataset[menu.name].split(" ").includes(menu.value));
  }
  const shown = document.querySelectorAll("article:not([hidden])").length;
  filter.querySelector("output").value = `${shown} of ${document.querySelectorAll("article").length} shown`;
  named?.scrollIntoView();
}

if (filter) {
  filter.onchange = () => {
    history.replaceState(null, "", `#${new URLSearchParams(chosen())}`);
    applyFilter();
  };
  addEventListener("hashchange", applyFilter);
  applyFilter();
}

for (const button of document.querySelectorAll(".copy button")) {
  button.onclick = async () => {
    const command = button.previousElementSibling;
    getSelection().selectAllChildren(command);
    // A page from another machine's service has no clipboard.
    const copying = navigator.clipboard?.writeText(command.textContent) ?? Promise.reject();
    button.textContent = await copying.then(() => "Copied", () => "Selected");
    setTimeout(() => button.textContent = "Copy", 1500);
  };
}
