"use strict";

const chosen = [];
const latest = {};
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so no title is ever read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function entry(item, notes, onClick) {
  const button = element("button", item.title ?? item.id, element("small", notes.filter(Boolean).join(" · ")));
  button.addEventListener("click", onClick);
  return element("li", button);
}

// Shows a reply only if no later call of its kind has been made.
async function call(kind, url, body, show) {
  const mine = (latest[kind] = Symbol());
  const token = byId("token").value.trim();
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    const content = await reply.json();
    if (reply.status === 401) byId("sign-in").hidden = false;
    if (!reply.ok) throw new Error(reply.status === 401 ? "Enter the service's token." : content.detail);
    if (latest[kind] === mine) show(content);
  } catch (error) {
    if (latest[kind] === mine) byId("status").textContent = error.message;
  }
}

function search() {
  const query = new URLSearchParams({ q: byId("search").value, n: 8 });
  call("search", `v1/items?${query}`, undefined, ({ items }) =>
    byId("matches").replaceChildren(...items.map((item) => entry(item, [item.id, item.category], () => add(item)))),
  );
}

function add(item) {
  chosen.push(item);
  recommend();
}

function remove(place) {
  chosen.splice(place, 1);
  recommend();
}

function group(name, behind) {
  const titles = behind.map((id) => chosen.find((item) => item.id === id)?.title ?? id);
  const from = titles.length ? [element("p", `From ${titles.join(" · ")}`)] : [];
  return element("div", element("h3", name), ...from, element("ol"));
}

function showCandidates({ items, interests, release, fallback }) {
  byId("status").textContent = `Release ${release}` + (fallback ? ": popular items, until there is a history" : "");
  const groups = new Map();
  items.forEach((item, place) => {
    const name = item.interest === null ? `By counting: ${item.source}` : `Interest ${item.interest}`;
    if (!groups.has(name)) groups.set(name, group(name, interests[item.interest] ?? []));
    const notes = [`#${place + 1}`, item.category, item.source, item.score.toFixed(2)];
    groups.get(name).lastChild.append(entry(item, notes, () => add(item)));
  });
  byId("candidates").replaceChildren(...groups.values());
}

function recommend() {
  byId("history").replaceChildren(...chosen.map((item, place) => entry(item, [item.category], () => remove(place))));
  call("recommend", "v1/recommend", { history: chosen.map((item) => item.id), n: 30, explain: true }, showCandidates);
}

function refresh() {
  search();
  recommend();
}

byId("search").addEventListener("input", search);
byId("token").addEventListener("change", refresh);
refresh();
