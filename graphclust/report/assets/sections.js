// The header figures, and the sections below the map.

const MEASURE_DEFINITIONS = {
  "Mean confidence": "the average probability that a member is assigned correctly",
  Conductance: "the share of its edge weight that leaves it (lower is better)",
  Silhouette: "how much closer members are to it than to the next one, from -1 to 1",
};

function createSection(id, title, caption, ...children) {
  return createElement(
    "section",
    { id, class: "wide" },
    createElement("h2", {}, title),
    createCaption(caption),
    children,
  );
}

function renderSummary({ summary, levels, mainLevel, noun }) {
  const nClusters = levels[mainLevel].clusters.length;
  const figures = [
    [summary.nNodes, "nodes"],
    [summary.nEdges, "edges"],
    [nClusters, (nClusters === 1 ? noun : pluralize(noun)) + (levels.length > 1 ? ` at level ${mainLevel}` : "")],
    [summary.nStrays || null, `strays, in no ${noun}`],
    [summary.meanConfidence?.toFixed(2), "mean confidence"],
    [summary.nLowConfidence, `with confidence below ${summary.lowConfidencePercent / 100}`],
  ];
  const formatValue = (value) => (typeof value === "number" ? formatNumber(value) : value);
  return figures.map(
    ([value, text]) => value != null && createElement("div", {}, createElement("b", {}, formatValue(value)), text),
  );
}

function createClustersSection(explorer) {
  const { model, level } = explorer;
  const { groups, noun } = model;
  const createNumberColumn = (name, getValue, format = formatNumber) => ({
    name,
    isNumber: true,
    render: (cluster) => (getValue(cluster) == null ? "" : format(getValue(cluster))),
    getSortKey: (cluster) => getValue(cluster) ?? -Number.MAX_VALUE,
  });
  const listMembers = (cluster, nodes) => [
    joinElements(
      nodes.map((node) => createNodeLink(explorer, node)),
      " · ",
    ),
    cluster.size > nodes.length && [
      " ",
      createButton(`and ${formatNumber(cluster.size - nodes.length)} more`, () => explorer.selectItem(cluster), {
        class: "link muted",
      }),
    ],
  ];
  const columns = [
    {
      name: capitalize(noun),
      render: (cluster) => createClusterLink(explorer, cluster),
      getSortKey: (cluster) => cluster.label,
    },
    createNumberColumn("Nodes", (cluster) => cluster.size),
    ...level.measureNames.map((name, index) =>
      createNumberColumn(
        name,
        (cluster) => cluster.measures[index],
        (value) => value.toFixed(2),
      ),
    ),
    ...(groups?.columns ?? []).map((name, index) =>
      createNumberColumn(name, (cluster) => groups.rows[cluster.label][index]),
    ),
    {
      name: groups ? "Members" : "Typical members",
      render: (cluster) => listMembers(cluster, groups ? cluster.members.slice(0, 5) : cluster.typical),
    },
  ];
  const getFoldedTexts = (cluster) =>
    (cluster.foldedTexts ??= [cluster.title, String(cluster.label), ...cluster.findings.map(({ value }) => value)].map(
      foldText,
    ));
  const filter = {
    label: `Search ${pluralize(noun)}`,
    apply: (clusters, query) => searchRows(clusters, query, getFoldedTexts, (cluster) => cluster.title),
  };
  const definitions = level.measureNames.map((name) => ` ${name}: ${MEASURE_DEFINITIONS[name]}.`);
  const omitted =
    groups?.nColumns > groups?.columns.length
      ? ` The first ${groups.columns.length} of ${groups.nColumns} statistics are shown.`
      : "";
  const title = capitalize(pluralize(noun)) + (model.levels.length > 1 ? ` at level ${level.index}` : "");
  const caption = `${groups ? "The means and category counts of each group. " : ""}Choose a column's name to sort by it.${definitions.join("")}${omitted}`;
  return createSection("clusters", title, caption, createTable(columns, level.clusters, { filter }));
}

function createLowConfidenceSection(explorer) {
  const { model } = explorer;
  const { percents, alternativeMeasure } = model.nodes;
  const { lowConfidencePercent, nLowConfidence } = model.summary;
  const isListed = (node) => percents[node] < lowConfidencePercent && model.getCluster(node).label !== STRAY_LABEL;
  const nodes = model.allNodes.filter(isListed).sort((a, b) => percents[a] - percents[b]);
  const renderAlternative = (node) => {
    const [label] = model.getAlternatives(node)[0] ?? [];
    return label == null
      ? `No other ${model.noun} is linked`
      : createClusterLink(explorer, model.levels[model.mainLevel].byLabel.get(label));
  };
  const columns = [
    { name: "Node", render: (node) => createNodeLink(explorer, node) },
    { name: capitalize(model.noun), render: (node) => createClusterLink(explorer, model.getCluster(node)) },
    { name: "Confidence", isNumber: true, render: (node) => formatConfidence(model, node) },
    { name: "Could join", render: renderAlternative },
    {
      name: "Probability",
      isNumber: true,
      render: (node) => formatProbability(model.getAlternatives(node)[0]?.[1] ?? 0),
    },
  ];
  const caption = `${formatCount(nLowConfidence, "node")} with confidence below ${lowConfidencePercent / 100}. Confidence is the probability that a node's ${model.noun} is correct.`;
  const explanation = ` Beside each is the likeliest other ${model.noun}, with the probability ${alternativeMeasure}. If that is near 0, the node more likely fits no ${model.noun} at all.`;
  return createSection(
    "doubtful",
    "Least confident nodes",
    caption + (nodes.length ? explanation : ""),
    nodes.length > 0 && createTable(columns, nodes),
  );
}

function createScoresSection({ scores }) {
  const items = scores.map(({ name, value, error, definition }) => {
    const text = typeof value === "number" ? formatNumber(value) + (error ? ` ± ${formatNumber(error)}` : "") : value;
    return createElement(
      "div",
      {},
      createElement("dt", {}, name),
      createElement("dd", {}, createElement("b", {}, text), definition && createCaption(definition)),
    );
  });
  const errorNote = scores.some(({ error }) => error) ? " ± is the standard error of an estimate from a sample." : "";
  return createSection("scores", "Scores", `Computed from the data alone.${errorNote}`, createElement("dl", {}, items));
}

function createChartSection({ id, title, caption }, _, charts) {
  const section = createSection(
    null,
    title,
    caption,
    createElement("div", { id, class: "chart", role: "img", "aria-label": title }),
  );
  section.classList.toggle("wide", charts.length === 1);
  return section;
}

async function drawCharts(charts) {
  document.head.append(createElement("script", {}, await readDataElement("plotly")));
  // Plotly's drag handlers cancel touch scrolling, so touches never reach them.
  for (const { id, figure } of charts) {
    getElement(id).addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    for (const axis of ["xaxis", "yaxis"]) figure.layout[axis] = { ...figure.layout[axis], fixedrange: true };
    await Plotly.newPlot(
      id,
      figure.data,
      { ...figure.layout, dragmode: false },
      { responsive: true, displayModeBar: false },
    );
  }
}
