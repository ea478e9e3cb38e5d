// Duplicates, and matches with test sets.

function clusterSizes(method) {
  const largest = Math.max(method.sizes.at(-1)[0], 6);
  const edges = [2, 3, 4, 5, 6, 11, 21, 51, 101, 1001, 1e4 + 1, 1e5 + 1].filter((edge) => edge <= largest);
  const bars = edges.map((low, at) => {
    const high = (edges[at + 1] ?? largest + 1) - 1;
    const count = sum(method.sizes, ([size, clusters]) => (size >= low && size <= high) * clusters);
    return [low === high ? `${low}` : `${brief(low)}–${brief(high)}`, count];
  });
  const label = `${method.estimated ? "Estimated clusters" : "Clusters"} by their number of copies`;
  return countsChart(label, bars, (size, count) => `${plural(count, "cluster")} of ${size} copies`);
}

function overlap(method) {
  const rows = method.overlap
    .toSorted((a, b) => b[2] - a[2])
    .slice(0, 8)
    .map(([source, keeper, count]) => [source, keeper, bar(["duplicate", count / method.marked]), whole(count)]);
  return table("Overlap between sources", ["Dropped from", "Copy kept in", "Share.wide.extra", "Documents.n"], rows);
}

function pair({ kept, dropped, similarity, stretches }) {
  const same = stretches.every(([side]) => side === "same");
  const tags = { same: "span", kept: "ins", dropped: "del" };
  const lead = same ? "No difference in the text compared" : `Similarity ${similarity.toFixed(2)}`;
  return h(
    "article.sample.difference",
    h("div.about", h("b", lead), !same && [h("ins", "only in the kept copy"), h("del", "only in the dropped copy")]),
    h(
      "p",
      { dir: "auto" },
      stretches.map(([side, parts]) => h(tags[side], pieces(parts))),
    ),
    h("span.place", "Kept: ", place(kept)),
    h("span.place", "Dropped: ", place(dropped)),
  );
}

const more = (title, nodes) => nodes.length > 0 && h("details", h("summary", title), nodes);

function duplicates() {
  return figures.dedupe.map((method) => {
    const head = (text) => h("div.head", h("div", h("h3", method.name), h("small", text)));
    if (!method.marked) return h("div.card", head("No duplicates found."));
    if (method.sizes) {
      const clusters = plural(
        sum(method.sizes, ([, count]) => count),
        "cluster",
      );
      return h(
        "div.card",
        head(`${plural(method.marked, "document")} dropped from ${clusters}, each of which keeps one copy`),
        h("div.pair", clusterSizes(method), overlap(method)),
        method.pairs.slice(0, 1).map(pair),
        more("More pairs", method.pairs.slice(1).map(pair)),
      );
    }
    const cuts = figures.sources.flatMap((source) =>
      source.samples.filter((one) => own(one.cuts, method.name)).slice(0, 2),
    );
    const rate = method.false_positive_rate
      ? `; false-positive rate ${method.false_positive_rate.toExponential(1)}`
      : "";
    return h(
      "div.card",
      head([
        `${whole(method.characters)} characters cut from ${plural(method.marked, "document")}${rate}`,
        cuts.length > 0 && [". The ", h("mark", "marked"), " passages were seen before."],
      ]),
      h(
        "div.pair",
        cuts.slice(0, 2).map((sample) => quote(sample, null, sample.cuts[method.name])),
      ),
    );
  });
}

function contamination() {
  if (!figures.decontaminate.length) return null;
  const rows = figures.decontaminate.map((set) => [
    h("b", set.name),
    bar(["contaminated", set.items_found / set.items]),
    whole(set.items),
    whole(set.items_found),
    percent(set.items_found, set.items),
    whole(set.documents),
  ]);
  return h(
    "div.card",
    table(
      "Test sets",
      ["Test set", "Share found.wide.extra", "Items.n", "Found.n", "Share.n.extra", "In documents.n"],
      rows,
    ),
    figures.decontaminate.map((set) =>
      more(
        `Matches with ${set.name}`,
        set.examples.map((one) => quote(one, h("b", `${one.item} · score ${one.score.toFixed(2)}`))),
      ),
    ),
  );
}
