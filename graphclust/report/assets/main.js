// The selection that all views share, the search, and the start of the page.

const SEARCH_DELAY_MS = 120;

class Explorer {
  constructor(model) {
    Object.assign(this, { model, level: model.levels[model.mainLevel], cluster: null, node: null, matches: null });
    this.map = new ClusterMap(this);
    if (model.levels.length > 1) this.createLevelMenu();
    this.listenToSearch();
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.target.matches("input, select") && this.cluster) this.selectItem(null);
    });
    setChildren(getElement("details"), renderOverview(this));
    this.map.showAll();
  }

  createLevelMenu() {
    const { levels, noun } = this.model;
    const options = levels.map((level) =>
      createElement("option", {}, `Level ${level.index}: ${formatCount(level.clusters.length, noun)}`),
    );
    const onchange = () => {
      this.showLevel(levels[this.levelMenu.selectedIndex]);
      this.selectItem(this.node, { isFromMap: true });
      if (this.node != null) this.map.revealNode(this.node);
    };
    this.levelMenu = createElement("select", { "aria-label": "Level of the hierarchy", onchange }, options);
    this.levelMenu.selectedIndex = this.level.index;
    setChildren(getElement("levels"), this.levelMenu);
  }

  showLevel(level) {
    if (level === this.level) return;
    this.level = level;
    this.levelMenu.selectedIndex = level.index;
    getElement("clusters").replaceWith(createClustersSection(this));
    this.map.showAll();
  }

  /** Select a node, a cluster or, with null, nothing. Unless it came from the map, move the view and the focus to it. */
  selectItem(item, { isFromMap = false } = {}) {
    const [details, members, previousCluster] = [getElement("details"), getElement("members"), this.cluster];
    const isNode = typeof item === "number";
    if (item != null && !isNode) this.showLevel(item.level);
    this.node = isNode ? item : null;
    this.cluster = isNode ? this.model.getCluster(item, this.level) : item;
    this.matches = null;
    setChildren(
      details,
      isNode ? renderNode(this, item) : item ? renderCluster(this, item) : renderOverview(this),
    ).scrollTop = 0;
    members.hidden = !this.cluster;
    if (this.cluster && this.cluster !== previousCluster) setChildren(members, renderMembers(this, this.cluster));
    this.map.requestDraw();
    if (isFromMap) return;
    if (isNode) this.map.revealNode(item);
    else if (item) this.map.revealCluster(item);
    else this.map.showAll();
    details.querySelector("h2").focus({ preventScroll: true });
    const { top, bottom } = getElement("map").getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) getElement("map-area").scrollIntoView();
  }

  listenToSearch() {
    const input = getElement("search");
    input.placeholder = input.ariaLabel = `Find a node or ${this.model.noun}`;
    let timer;
    input.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.search(input.value), SEARCH_DELAY_MS);
    };
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      clearTimeout(timer);
      const [first] = this.search(input.value);
      if (first != null) this.selectItem(first);
    };
  }

  /** List the matching nodes and clusters, highlight the nodes on the map, and return the matches. */
  search(query) {
    const { model } = this;
    const items = query.trim() ? model.searchItems([...model.allNodes, ...this.level.clusters], query) : null;
    const nodes = items?.filter((item) => typeof item === "number");
    const columns = [
      { render: (item) => (typeof item === "number" ? createNodeLink(this, item) : createClusterLink(this, item)) },
      {
        render: (item) =>
          typeof item === "number"
            ? createClusterLink(this, model.getCluster(item, this.level))
            : formatCount(item.size, "node"),
      },
    ];
    const count =
      items && createElement("p", { class: "caption", role: "status" }, `${formatNumber(items.length)} found`);
    setChildren(
      getElement("search-results"),
      count,
      items?.length > 0 && createTable(columns, items, { hasHeader: false, pageSize: 5 }),
    );
    this.matches = nodes?.length ? nodes : null;
    if (this.matches) this.map.showAll();
    this.map.requestDraw();
    return items ?? [];
  }
}

async function startReport() {
  const model = new Model(JSON.parse(await readDataElement("model")));
  const { summary, allNodes } = model;
  const sampleNote = `This page holds a sample of ${formatNumber(allNodes.length)} of the ${formatNumber(summary.nNodes)} nodes. Sizes, links and descriptions come from all of them.`;
  getElement("status").textContent = allNodes.length < summary.nNodes ? sampleNote : "";
  setChildren(getElement("summary"), renderSummary(model));
  const explorer = new Explorer(model);
  const sections = [
    model.review && createReviewSection(explorer),
    createClustersSection(explorer),
    model.nodes.percents && createLowConfidenceSection(explorer),
    ...model.charts.map(createChartSection),
    model.scores.length > 0 && createScoresSection(model),
  ];
  getElement("reproduce").before(...sections.filter(Boolean));
  await drawCharts(model.charts);
  document.body.dataset.ready = "true";
  return explorer;
}

const explorerReady = startReport();
