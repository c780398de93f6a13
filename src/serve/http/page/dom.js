// Everything on the page is built here, from nodes and text. No string is ever parsed as HTML.

const $ = (id) => document.getElementById(id);

/** `el("p.muted", {title}, ...children)`. Properties are set, but names with a dash are attributes. */
function el(selector, properties, ...children) {
  const [name, ...classes] = selector.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.includes("-")) node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Redraws only if something differs, and keeps the keyboard where it was. */
function redraw(container, ...children) {
  const next = el("div", null, ...children);
  if (next.innerHTML === container.innerHTML) return;
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...next.childNodes);
  if (focused) container.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus();
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const tag = (text, tone = "") => el(`span.tag.${tone}`, null, text);
const empty = (title, advice) => el("p.empty", null, el("strong", null, title), advice);

function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  const text = minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min` : minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
  return el("time", { dateTime: time, title: new Date(time).toLocaleString() }, text);
}

