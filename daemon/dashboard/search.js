// Finds databases by what was typed.

// Every word must occur in what `textOf` gives.
export function matching(items, query, textOf) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return !words.length ? items : items.filter((item) => {
    const text = textOf(item).toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

// The names that may have been meant, the likeliest first.
export function similarNames(names, typed) {
  const wanted = typed.toLowerCase().slice(0, 100);
  const tolerance = Math.max(2, wanted.length / 3);
  const distance = (name) => Math.min(editDistance(name, wanted), name.includes(wanted) || wanted.includes(name) ? tolerance : Infinity);
  return names.map((name) => [distance(name.toLowerCase()), name]).filter(([edits]) => edits <= tolerance)
    .sort(([a], [b]) => a - b).map(([, name]) => name);
}

function editDistance(a, b) {
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let line = 0; line < a.length; ++line) {
    const row = [line + 1];
    for (let column = 0; column < b.length; ++column) {
      row.push(Math.min(row[column] + 1, above[column + 1] + 1, above[column] + (a[line] !== b[column])));
    }
    above = row;
  }
  return above[b.length];
}
