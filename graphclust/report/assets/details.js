// The panel beside the map, and the member list below it.

const createHeading = (...children) => createElement("h2", { tabindex: -1 }, children);
const createSubsection = (title, ...children) => [createElement("h3", {}, title), children];
const createSwatch = (cluster) => createElement("span", { class: "swatch", style: `background:${cluster.color}` });
const formatConfidence = (model, node) => formatProbability(model.nodes.percents[node] / 100);
const describeMissingLinks = (model) => (model.hasLinks ? "None." : "This report has no edges or neighbors.");

function createNodeLink(explorer, node) {
  const name = createText(explorer.model.nodes.names[node] || "(empty)");
  return createButton(name, () => explorer.selectItem(node), { class: "link", "data-node": node });
}

function createClusterLink(explorer, cluster) {
  const hasNumber =
    cluster.label !== STRAY_LABEL && cluster.title !== `${capitalize(explorer.model.noun)} ${cluster.label}`;
  const number = hasNumber && createElement("span", { class: "muted" }, `#${cluster.label} `);
  const content = [createSwatch(cluster), number, createText(cluster.title)];
  return createButton(content, () => explorer.selectItem(cluster), { class: "link", "data-cluster": cluster.label });
}

function createClusterSizeTable(explorer, clusters, pageSize) {
  const columns = [
    { name: capitalize(explorer.model.noun), render: (cluster) => createClusterLink(explorer, cluster) },
    { name: "Nodes", isNumber: true, render: (cluster) => formatNumber(cluster.size) },
  ];
  return createTable(columns, clusters, { pageSize });
}

function renderOverview(explorer) {
  const { model, level } = explorer;
  return [
    createHeading(
      formatCount(level.clusters.length, model.noun),
      model.levels.length > 1 && ` at level ${level.index}`,
    ),
    createCaption("Choose one here or on the map to see its description, members and links."),
    createClusterSizeTable(explorer, level.allClusters, 15),
  ];
}

function createNavigation(explorer, parent) {
  const overview = createButton("Overview", () => explorer.selectItem(null), { class: "link" });
  return createElement(
    "nav",
    { "aria-label": "Up the hierarchy" },
    overview,
    parent && ["› Up to", createClusterLink(explorer, parent)],
  );
}

function formatFinding({ column, value, kind }) {
  return [
    createElement("span", { class: "muted" }, createText(column), " "),
    createText(kind === "term" ? `“${value}”` : value),
  ];
}

function renderFindings({ findings }) {
  if (!findings.length) return createCaption("No attribute distinguishes it significantly from the other nodes.");
  const createBar = (share) =>
    createElement("span", { class: "bar", style: `--share:${100 * share}%` }, formatShare(share));
  const columns = [
    { name: "What sets it apart", render: formatFinding },
    { name: "Members", isNumber: true, render: (finding) => createBar(finding.coverage) },
    { name: "Others", isNumber: true, render: (finding) => formatShare(finding.baseline) },
  ];
  return createTable(columns, findings, { pageSize: 5 });
}

function renderCluster(explorer, cluster) {
  const { model } = explorer;
  const { level, links } = cluster;
  // A cluster that is not divided repeats at the next level, which the links up and down skip.
  let { parent, children } = cluster;
  while (parent?.children.length === 1) parent = parent.parent;
  while (children.length === 1) children = children[0].children;
  const nouns = pluralize(model.noun);
  const measures = level.measureNames.flatMap((name, index) =>
    cluster.measures[index] == null ? [] : `${name.toLowerCase()} ${cluster.measures[index].toFixed(2)}`,
  );
  const showMembers = () => {
    getElement("members").scrollIntoView();
    getElement("members").querySelector("input").focus({ preventScroll: true });
  };
  const heading = [
    createNavigation(explorer, parent),
    createHeading(createSwatch(cluster), createText(cluster.title)),
  ];
  const membersButton = createButton(`List ${formatCount(cluster.size, "member")}`, showMembers, { class: "link" });
  if (cluster.label === STRAY_LABEL)
    return [
      heading,
      createCaption(`Isolated nodes and tiny components, which belong to no ${model.noun}.`),
      membersButton,
    ];
  const identity = `${capitalize(model.noun)} ${cluster.label}${model.levels.length > 1 ? ` at level ${level.index}` : ""}`;
  const listNodes = (title, nodes) =>
    nodes.length > 0 &&
    createElement(
      "p",
      {},
      createElement("b", {}, title),
      " ",
      joinElements(
        nodes.map((node) => createNodeLink(explorer, node)),
        " · ",
      ),
    );
  const linkColumns = [
    { name: capitalize(model.noun), render: ([label]) => createClusterLink(explorer, level.byLabel.get(label)) },
    { name: model.linkMeasure, isNumber: true, render: ([, weight]) => formatNumber(weight) },
  ];
  const linkTitle =
    `Linked ${nouns}` +
    (links.length < cluster.nLinks ? `: the ${links.length} strongest of ${formatNumber(cluster.nLinks)}` : "");
  const statistics = model.groups?.rows[cluster.label].map((value, index) => [
    model.groups.columns[index],
    formatNumber(value),
  ]);
  return [
    heading,
    createCaption([identity, ...measures].join(" · "), " · ", membersButton),
    statistics
      ? createFieldTable(statistics)
      : [renderFindings(cluster), listNodes("Typical:", cluster.typical), listNodes("Central:", cluster.central)],
    children.length > 0 &&
      createSubsection(
        `Down to level ${children[0].level.index}: ${formatCount(children.length, model.noun)}`,
        createClusterSizeTable(explorer, children, 6),
      ),
    !statistics &&
      createSubsection(
        linkTitle,
        links.length ? createTable(linkColumns, links, { pageSize: 6 }) : createCaption(describeMissingLinks(model)),
      ),
  ];
}

function createFieldTable(fields) {
  return createTable(
    [0, 1].map((index) => ({ render: (field) => createText(field[index]) })),
    fields,
    { hasHeader: false },
  );
}

function renderNode(explorer, node) {
  const { model, level } = explorer;
  const { nodes, noun } = model;
  const ownCluster = model.getCluster(node);
  const fields = nodes.columns.map(({ name, values }) => [name, values[node]]).filter(([, value]) => value);
  const alternatives = model
    .getAlternatives(node)
    .map(([label, probability]) => [ownCluster.level.byLabel.get(label), probability]);
  const clusterColumns = [
    {
      name: capitalize(noun),
      render: ([cluster]) => [createClusterLink(explorer, cluster), cluster === ownCluster && " (assigned)"],
    },
    { name: "Probability", isNumber: true, render: ([, probability]) => formatProbability(probability) },
  ];
  const partnerColumns = [
    { name: "Node", render: ([partner]) => createNodeLink(explorer, partner) },
    { name: capitalize(noun), render: ([partner]) => createClusterLink(explorer, model.getCluster(partner, level)) },
    nodes.partnerMeasure && {
      name: nodes.partnerMeasure,
      isNumber: true,
      render: ([, value]) => (nodes.percents ? formatProbability : formatNumber)(value),
    },
  ];
  const partnerTable = createTable(partnerColumns.filter(Boolean), model.getPartners(node), {
    emptyText: describeMissingLinks(model),
  });
  const levelRows = model.levels.map((each) => [`Level ${each.index}`, model.getCluster(node, each)]);
  const levelColumns = [
    { render: ([name]) => name },
    { render: ([, cluster]) => createClusterLink(explorer, cluster) },
  ];
  return [
    createNavigation(explorer, model.getCluster(node, level)),
    createHeading(createText(nodes.names[node])),
    nodes.keys && createCaption("Key: ", createText(nodes.keys[node])),
    fields.length > 0 && createFieldTable(fields),
    nodes.percents &&
      ownCluster.label !== STRAY_LABEL &&
      createSubsection(
        `Likeliest ${pluralize(noun)}`,
        createTable(clusterColumns, [[ownCluster, nodes.percents[node] / 100], ...alternatives]),
        createCaption(
          `For its own ${noun}, the node's confidence. For another, the probability ${nodes.alternativeMeasure}.`,
        ),
      ),
    createSubsection("Closest partners", createElement("div", { id: "partners" }, partnerTable)),
    model.levels.length > 1 &&
      createSubsection("In the hierarchy", createTable(levelColumns, levelRows, { hasHeader: false })),
  ];
}

function renderMembers(explorer, cluster) {
  const { model } = explorer;
  const { names, keys, percents, columns } = model.nodes;
  const createColumn = ({ name, values, isNumber }) => ({
    name,
    isNumber,
    render: (node) => createText(values[node]),
    getSortKey: (node) => values[node],
  });
  const tableColumns = [
    { name: "Node", render: (node) => createNodeLink(explorer, node), getSortKey: (node) => names[node] },
    keys && createColumn({ name: "Key", values: keys }),
    percents && {
      name: "Confidence",
      isNumber: true,
      render: (node) => formatConfidence(model, node),
      getSortKey: (node) => percents[node],
    },
    ...columns.filter(({ values }) => cluster.members.some((node) => values[node] !== names[node])).map(createColumn),
  ];
  const download = (nodes) => {
    const fields = [
      ["node", (node) => model.getKey(node)],
      keys && ["caption", (node) => names[node]],
      ["cluster", () => (cluster.label === STRAY_LABEL ? "" : cluster.label)],
      percents && ["confidence", (node) => percents[node] / 100],
      ...columns.map(({ name, values }) => [name, (node) => values[node]]),
    ].filter(Boolean);
    const level = model.levels.length > 1 ? `level-${cluster.level.index}-` : "";
    const fileName = cluster.label === STRAY_LABEL ? "strays.csv" : `${level}${model.noun}-${cluster.label}.csv`;
    downloadCsv(fileName, [
      fields.map(([name]) => name),
      ...nodes.map((node) => fields.map(([, getValue]) => getValue(node))),
    ]);
  };
  const foldedTexts = new Map();
  const getFoldedTexts = (node) => {
    if (!foldedTexts.has(node))
      foldedTexts.set(
        node,
        [names[node], model.getKey(node), ...columns.map(({ values }) => values[node])].map(foldText),
      );
    return foldedTexts.get(node);
  };
  const table = new PagedTable(tableColumns.filter(Boolean), cluster.members, {
    filter: {
      label: "Search these members",
      apply: (nodes, query) => searchRows(nodes, query, getFoldedTexts, (node) => names[node]),
    },
    controls: createButton("Download list (CSV)", () => download(table.rows), { id: "download-members" }),
  });
  const isMainLevel = cluster.level.index === model.mainLevel;
  return [
    createHeading(`${formatCount(cluster.size, "member")} of `, createSwatch(cluster), createText(cluster.title)),
    cluster.members.length < cluster.size &&
      createCaption(`This page holds ${formatNumber(cluster.members.length)} of them.`),
    percents &&
      !isMainLevel &&
      createCaption(`Confidence refers to a node's ${model.noun} at level ${model.mainLevel}.`),
    table.element,
  ];
}
