// The review queue of an entity resolution: one pair of records at a time.

const DECISIONS = [
  { value: "match", text: "Same entity", key: "y" },
  { value: "non_match", text: "Different", key: "n" },
  { value: "", text: "Skip", key: "s" },
];

function createReviewSection(explorer) {
  const { model } = explorer;
  const { pairs, probabilities, columns } = model.review;
  if (!pairs.length) return createSection("review", "Review queue", "No pair is uncertain enough to review.");
  const decisions = pairs.map(() => "");
  const [status, records] = [createElement("p", { role: "status" }), createElement("tbody")];
  let [current, hasUnsavedDecisions] = [0, false];

  function showPair(index) {
    current = Math.max(0, Math.min(index, pairs.length - 1));
    const pair = pairs[current];
    const [first, second] = pair.map((node) => model.getCluster(node));
    const nDecided = decisions.filter(Boolean).length;
    status.textContent = `Pair ${current + 1} of ${pairs.length}: match probability ${formatProbability(probabilities[current])}, now in ${first === second ? "one entity" : "different entities"}. ${nDecided} decided.`;
    const createRow = (name, cells, isDifferent) =>
      createElement(
        "tr",
        { class: isDifferent ? "different" : null },
        [createText(name), ...cells].map((cell) => createElement("td", {}, cell)),
      );
    const fieldRows = columns.map(({ name, values }) => {
      const [left, right] = values.slice(2 * current, 2 * current + 2);
      const repeatsNames = left === model.nodes.names[pair[0]] && right === model.nodes.names[pair[1]];
      return Boolean(left || right) && !repeatsNames && createRow(name, [left, right].map(createText), left !== right);
    });
    const entityCells = [first, second].map((cluster) => [
      createClusterLink(explorer, cluster),
      ` (${formatCount(cluster.size, "record")})`,
    ]);
    setChildren(
      records,
      createRow(
        "Record",
        pair.map((node) => createNodeLink(explorer, node)),
      ),
      fieldRows,
      createRow("Entity", entityCells),
    );
    decisionButtons.forEach(
      (button, position) =>
        (button.ariaPressed = String(position < 2 && DECISIONS[position].value === decisions[current])),
    );
  }

  function decide(value) {
    hasUnsavedDecisions ||= decisions[current] !== value;
    decisions[current] = value;
    showPair(current + 1);
  }

  function download() {
    const rows = pairs.flatMap((pair, index) =>
      decisions[index] ? [[...pair.map((node) => model.getKey(node)), decisions[index]]] : [],
    );
    downloadCsv("decisions.csv", [["source", "target", "decision"], ...rows]);
    hasUnsavedDecisions = false;
  }

  const decisionButtons = DECISIONS.map(({ value, text, key }) =>
    createButton(`${text} (${key.toUpperCase()})`, () => decide(value), { "data-decision": value }),
  );
  const section = createSection(
    "review",
    "Review queue",
    "The pairs whose answers would change the result most, first. Fields that differ are shaded. Decisions last until this page closes: download them, and pass the file to graphclust cluster with --decisions.",
    createElement(
      "div",
      { class: "controls" },
      decisionButtons,
      createButton("‹ Previous", () => showPair(current - 1)),
      createButton("Next ›", () => showPair(current + 1)),
      createButton("Download decisions (CSV)", download, { id: "download-decisions" }),
    ),
    status,
    createElement(
      "table",
      {},
      createElement(
        "thead",
        {},
        createElement(
          "tr",
          {},
          ["Field", "First record", "Second record"].map((name) => createElement("th", {}, name)),
        ),
      ),
      records,
    ),
  );
  section.tabIndex = -1;
  section.onkeydown = (event) => {
    const decision = DECISIONS.find(({ key }) => key === event.key.toLowerCase());
    if (decision && !event.ctrlKey && !event.metaKey && !event.altKey) decide(decision.value);
  };
  addEventListener("beforeunload", (event) => hasUnsavedDecisions && event.preventDefault());
  showPair(0);
  return section;
}
