// Builds the page from elements and text nodes only, so a name can never become markup.

// h("p.quiet", "text", child, [children]). Children that are false, null or undefined are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// Changes only what differs, which keeps the reader's selection and scroll position.
export function update(target, ...children) {
  patchChildren(target, h("div", children));
}

function patchChildren(target, source) {
  const wanted = [...source.childNodes];
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
  wanted.forEach((fresh, index) => {
    const old = target.childNodes[index];
    if (!old) target.append(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) patchChildren(old, fresh);
    else old.replaceWith(fresh);
  });
}

// A heading that starts with # is of a column of numbers.
export function table(headings, rows) {
  const kind = (column) => (headings[column].startsWith("#") ? "number" : "");
  return h("div.scroll", h("table",
    h("thead", h("tr", headings.map((heading, column) => h(`th.${kind(column)}`, heading.replace("#", ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((cell, column) => h(`td.${kind(column)}`, cell)))))));
}

// `parts` are pairs of a class and an amount.
export function bar(parts, whole) {
  return h("span.bar", parts.map(([kind, amount]) => {
    const part = h(`span.${kind}`);
    part.style.width = `${whole > 0 ? (100 * amount / whole).toFixed(1) : 0}%`;
    return part;
  }));
}

// The daemon marks commands with backticks.
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));
}
