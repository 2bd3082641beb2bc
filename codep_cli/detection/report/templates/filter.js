const filter = document.getElementById("filter");
// The series of the results with their labels, and then others, each as [name] or [name, label].
const names = JSON.parse(filter.dataset.names);
const withSeries = (selector) =>
  [...document.querySelectorAll(selector)].map((element) => ({
    element,
    series: element.dataset.series.split(" ").map(Number),
  }));
const [rows, articles] = [withSeries("#results tbody tr"), withSeries("article")];
const listed = new Set(rows.flatMap(({ series }) => series));
const spellings = names
  .flatMap((own, number) => own.map((text) => ({ text, folded: text.toLowerCase(), number })))
  .sort((a, b) => b.text.length - a.text.length);

// What stands between the names of a list or of a relation, lags included.
const BETWEEN = /^(?:[\s,~+−"`-]|\[[-−]?\d*\]?)/;
const WORD = /^[^\s,~+−"`[]+|^./s;

// The longest name that the text starts with, so that names may hold commas and spaces.
function nameAtStart(text) {
  const found = spellings.filter((spelling) => {
    const rest = text.slice(spelling.text.length);
    const ends = rest === "" || (BETWEEN.test(rest) && rest[0] !== "-");
    return ends && spelling.text && text.slice(0, spelling.text.length).toLowerCase() === spelling.folded;
  });
  const longest = found.filter(({ folded }) => folded === found[0].folded);
  const exact = longest.filter((spelling) => text.startsWith(spelling.text));
  const chosen = exact.length ? exact : longest;
  return chosen.length ? { text: chosen[0].text, numbers: chosen.map(({ number }) => number) } : null;
}

// A whole name matches only itself, or "A" would find half of all names.
function termsOf(text) {
  const terms = [];
  while (text) {
    const name = nameAtStart(text);
    const between = name ? null : BETWEEN.exec(text);
    const word = name?.text ?? (between ?? WORD.exec(text))[0];
    if (!between) {
      const holders = () => spellings.filter(({ folded }) => folded.includes(word.toLowerCase()));
      const numbers = name?.numbers ?? holders().map(({ number }) => number);
      terms.push({ word, isWhole: Boolean(name), numbers: new Set(numbers) });
    }
    text = text.slice(word.length);
  }
  return terms;
}

function remarkOn({ word, isWhole, numbers }) {
  const isListed = [...numbers].some((number) => listed.has(number));
  if (isWhole) return isListed ? "" : `“${word}” is in none of these results.`;
  return isListed ? `“${word}” is taken as part of a name.` : `No name here holds “${word}”.`;
}

function showMatching(items, terms) {
  for (const { element, series } of items) {
    element.hidden = !terms.every(({ numbers }) => series.some((number) => numbers.has(number)));
  }
  return items.filter(({ element }) => !element.hidden);
}

function applyFilter() {
  const terms = termsOf(filter.value);
  const [shown, charted] = [showMatching(rows, terms), showMatching(articles, terms)];
  const remarks = terms.map(remarkOn).filter(Boolean);
  if (!shown.length && !remarks.length) remarks.push("No result here has them all.");
  document.getElementById("shown").textContent = shown.length.toLocaleString("en");
  document.getElementById("matching").textContent = remarks.join(" ");
  const note = document.getElementById("charts-shown");
  if (note) {
    note.hidden = charted.length === articles.length;
    note.textContent = `The filter leaves ${charted.length || "none"} of them.`;
  }
  const members = new Set(shown.flatMap(({ series }) => series));
  for (const dot of document.querySelectorAll("#overview circle")) {
    dot.toggleAttribute("hidden", !members.has(Number(dot.dataset.filter)));
  }
}

filter.addEventListener("input", applyFilter);
// After Back, the browser fills the box again without an input event.
addEventListener("pageshow", applyFilter);
for (const control of document.querySelectorAll("[data-filter]")) {
  control.addEventListener("click", () => {
    const [name] = names[control.dataset.filter];
    filter.value = filter.value === name ? "" : name;
    applyFilter();
  });
}
