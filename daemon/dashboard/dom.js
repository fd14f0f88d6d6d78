// Builds the page from elements and text nodes only, so a name can never become markup.

export const byId = (id) => document.getElementById(id);

const isShown = (value) => value != null && value !== false;

// h("a.quiet", { href }, "text", child, [children]). Whatever is false, null or undefined is left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) if (isShown(value)) setAttribute(element, name, value);
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

// The content security policy allows a style to be set only as an object.
function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// Changes only what differs, which keeps the reader's focus, selection and scroll position.
// A child with a `data-key` stays the same element when others come and go before it.
export function update(target, ...children) {
  patchChildren(target, h("div", children));
}

function patchChildren(target, source) {
  const keyOf = (node) => node?.dataset?.key;
  const wanted = [...source.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const kept = new Map();
  for (const old of [...target.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) kept.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((fresh, index) => {
    const present = target.childNodes[index] ?? null;
    const old = keyOf(present) === keyOf(fresh) ? present : kept.get(keyOf(fresh));
    kept.delete(keyOf(fresh));
    if (!old || old !== present) target.insertBefore(old ?? fresh, present);
    if (old) patch(old, fresh);
  });
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.matches("time.whole:focus")) {  // A time holds still while it is being copied.
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
    patchChildren(old, fresh);
  }
}

// A heading that starts with # is of a column of numbers. Each cell knows its heading, for narrow screens.
export function table(headings, rows) {
  const kind = (column) => (headings[column].startsWith("#") ? "number" : "");
  const label = (column) => headings[column].replace("#", "");
  return h("table",
    h("thead", h("tr", headings.map((_, column) => h(`th.${kind(column)}`, label(column))))),
    h("tbody", rows.map((row) => h("tr", row.map((cell, column) =>
      h(`td.${kind(column)}`, { "data-label": label(column) }, cell))))));
}

// `parts` are pairs of a class and an amount.
export function bar(parts, whole) {
  return h("span.bar", parts.map(([kind, amount]) =>
    h(`span.${kind}`, { style: `width: ${whole > 0 ? (100 * amount / whole).toFixed(1) : 0}%` })));
}

export const notice = ({ kind, title, text }, ...more) =>
  h(`div.notice.${kind}`, h("strong", title), h("p", prose(text ?? ""), more));

// A path that is too long for a line breaks after a slash.
const breakable = (text) => text.split(/(?<=.\/)/).map((piece, index) => [index > 0 && h("wbr"), piece]);

// Text that a click or the Tab key selects as a whole. Its lines break between words, never at a hyphen.
export function copyable(tag, text) {
  return h(`${tag}.whole`, { tabindex: 0 }, text.split(/(?<= )/).map((word) => h("span", breakable(word))));
}

addEventListener("focusin", ({ target }) => {
  if (target.matches(".whole")) getSelection().selectAllChildren(target);
});

// The daemon marks commands with backticks.
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? copyable("code", piece) : breakable(piece)));
}
