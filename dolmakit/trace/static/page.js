// Documents are untrusted: they reach the page only as text nodes, and as links only if they are http(s).
const $ = (id) => document.getElementById(id);
const many = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const READER_TOKENS = 20000;
let mostCharacters = Infinity;
let latest = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body ? post : {});
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(message, failed = false) {
  $("status").textContent = message;
  $("status").classList.toggle("error", failed);
}

const complain = (error) => say(error.message, true);

function title(passage) {
  const { source, id, url, path, line } = passage;
  const link = /^https?:\/\//i.test(url) ? element("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : url;
  return element(
    "div", {},
    element("span", { className: "source" }, source),
    element("strong", {}, id),
    element("div", { className: "quiet" }, link ?? `${path}, line ${line}`),
  );
}

function quotation({ before, match, after, cut_before, cut_after }) {
  return [(cut_before ? "…" : "") + before, element("mark", {}, match), after + (cut_after ? "…" : "")];
}

async function read({ offset, length }) {
  const passage = await ask("passage", { offset, length, context: READER_TOKENS });
  $("reader-title").replaceChildren(title(passage));
  $("reader-text").replaceChildren(...quotation(passage));
  $("reader").showModal();
  $("reader-text").querySelector("mark").scrollIntoView({ block: "center" });
}

function card(passage) {
  const open = element("button", { onclick: () => read(passage).catch(complain) }, "Read");
  return element(
    "article", { className: "card" },
    element("div", { className: "row" }, title(passage), open),
    element("p", { className: "text", dir: "auto" }, ...quotation(passage)),
  );
}

function heading({ count, document_count, documents }) {
  const where = document_count === null ? "" : ` in ${many(document_count, "document")}`;
  const some = document_count === documents.length ? "" : `; ${documents.length} shown`;
  return element("h2", {}, many(count, "occurrence") + where + some);
}

function show({ text, spans }) {
  // Offsets count code points, which JavaScript's strings do not. Spans may overlap, so the text is cut at every edge.
  const characters = Array.from(text);
  const edges = [...new Set([0, characters.length, ...spans.flatMap((span) => [span.start, span.end])])];
  edges.sort((a, b) => a - b);
  const marks = new Map();
  const pieces = edges.slice(1).map((end, number) => {
    const piece = characters.slice(edges[number], end).join("");
    const over = spans.filter((span) => span.start < end && end <= span.end);
    if (!over.length) return piece;
    const mark = element("mark", { onclick: () => choose(over[0], true) }, piece);
    marks.set(mark, over);
    return mark;
  });
  const buttons = spans.map((span) => element(
    "button", { onclick: () => choose(span, true) },
    element("span", { dir: "auto" }, span.text),
    element("span", { className: "quiet" }, `${many(span.tokens, "token")}, ${span.count.toLocaleString("en")}×`),
  ));

  function choose(span, reveal) {
    marks.forEach((over, mark) => mark.classList.toggle("chosen", over.includes(span)));
    buttons.forEach((button, number) => button.setAttribute("aria-pressed", spans[number] === span));
    $("documents").replaceChildren(heading(span), ...span.documents.map(card));
    $("documents").scrollTop = 0;
    if (reveal) $("documents").firstChild.scrollIntoView({ block: "nearest" });
  }

  $("traced").hidden = false;
  $("traced").replaceChildren(...pieces);
  $("spans").replaceChildren(...buttons.map((button) => element("li", {}, button)));
  $("documents").replaceChildren();
  if (spans.length) choose(spans[0], false);
}

async function trace() {
  const text = $("text").value.toWellFormed();
  const own = ++latest;
  if (Array.from(text).length > mostCharacters) throw new Error(`The limit is ${many(mostCharacters, "character")}.`);
  say("Searching…");
  const found = await ask("trace", { text });
  if (own !== latest) return;
  show(found);
  const spans = `${many(found.spans.length, "span")} in ${many(found.tokens, "token")}. Click one for its documents.`;
  say(found.spans.length ? spans : "No span of this text is in the index.");
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  trace().catch(complain);
};
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
};
ask("index").then((about) => {
  $("about").textContent = `${many(about.tokens, "token")} indexed`;
  mostCharacters = about.most_characters;
}, complain);
