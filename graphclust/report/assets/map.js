// Draws the map on a canvas: nodes, or one disc for each cluster, and the links between them.

const MAX_DRAWN_NODES = 30_000; // in one frame; zooming in shows the others
const MAX_OVERVIEW_LINKS = 60;
const MAX_SELECTION_LINKS = 12;
const MIN_NODE_SPACING_PIXELS = 3; // below this, a disc is drawn without its members
const MIN_LINKED_RADIUS_PIXELS = 9; // lines between smaller discs could not be traced
const PICK_RADIUS_PIXELS = 12;

class ClusterMap {
  /** explorer has the model, the state (level, cluster, node, matches) and the select methods. */
  constructor(explorer) {
    this.explorer = explorer;
    this.model = explorer.model;
    this.canvas = getElement("map").querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    this.fontFamily = getComputedStyle(document.body).fontFamily;
    this.viewport = new Viewport(this.canvas, {
      onChange: () => this.requestDraw(),
      onReset: () => this.showAll(),
      onHover: (x, y) => this.showTooltip(x, y),
      onSelect: (x, y, radius) => explorer.selectItem(this.pickItem(x, y, radius), { isFromMap: true }),
    });
    this.viewport.measure();
    new ResizeObserver(() => {
      const { centerX, centerY, magnification } = this.viewport;
      this.showAll();
      if (magnification > 1.01) this.viewport.moveTo(centerX, centerY, magnification);
    }).observe(this.canvas);
  }

  get coordinates() {
    return this.model.getCoordinates(this.explorer.level);
  }

  computeBounds(clusters) {
    const bounds = [Infinity, Infinity, -Infinity, -Infinity];
    const extend = (x, y, radius) => {
      [bounds[0], bounds[1]] = [Math.min(bounds[0], x - radius), Math.min(bounds[1], y - radius)];
      [bounds[2], bounds[3]] = [Math.max(bounds[2], x + radius), Math.max(bounds[3], y + radius)];
    };
    const { layout } = this.model;
    for (const cluster of clusters) {
      if (layout) for (const node of cluster.members) extend(layout.x[node], layout.y[node], 0);
      else extend(cluster.x, cluster.y, cluster.radius);
    }
    return bounds;
  }

  showAll() {
    const { layout } = this.model;
    this.viewport.measure();
    const bounds = this.computeBounds(this.explorer.level.allClusters);
    this.viewport.fitBounds(bounds, !layout || layout.isToScale, layout?.axisTitles ? [80, 52] : [26, 26]);
  }

  /** Bring a cluster into view, and magnify it if it would be too small to see. */
  revealCluster(cluster) {
    this.showAll();
    const [minX, minY, maxX, maxY] = this.computeBounds([cluster]);
    const extent = Math.max((maxX - minX) * this.viewport.scaleX, (maxY - minY) * this.viewport.scaleY);
    const isCrowded = this.explorer.level.allClusters.length > 30;
    if (isCrowded && extent < 30) this.viewport.moveTo((minX + maxX) / 2, (minY + maxY) / 2, Math.min(30 / extent, 8));
  }

  /** Bring a node into view, magnified until it is distinct from its neighbors. */
  revealNode(node) {
    const { viewport, coordinates } = this;
    const [x, y] = [coordinates.x[node], coordinates.y[node]];
    const needed = this.model.layout ? Math.sqrt(this.model.allNodes.length / 1500) : 6 / viewport.fullScaleX;
    const isVisible = viewport.contains(viewport.toPixelX(x), viewport.toPixelY(y), -20);
    if (!isVisible || viewport.magnification < needed) viewport.moveTo(x, y, Math.max(viewport.magnification, needed));
  }

  requestDraw() {
    getElement("tooltip").hidden = true;
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, context, viewport, model } = this;
    [canvas.width, canvas.height] = [viewport.width * devicePixelRatio, viewport.height * devicePixelRatio];
    context.scale(devicePixelRatio, devicePixelRatio);
    const nVisible = this.selectDrawnNodes();
    this.reservedBoxes = [];
    let caption = model.layout ? this.drawLayout() : this.drawDiscs();
    this.drawNodes();
    if (model.layout?.axisTitles) this.drawAxes();
    this.drawSelectedNode();
    this.labelBoxes = new LabelPlacer(this).placeLabels();
    if (model.nodes.percents && nVisible) caption += " Paler nodes have lower confidence.";
    if (this.drawnNodes.length < nVisible) {
      caption += ` ${formatNumber(this.drawnNodes.length)} of the ${formatNumber(nVisible)} nodes in view are drawn.`;
    }
    const zoomHint = matchMedia("(pointer: coarse)").matches
      ? "Use two fingers to pan and zoom."
      : "Drag to pan, Ctrl+wheel to zoom.";
    getElement("map-caption").textContent = `${caption} ${zoomHint}`;
  }

  /** Set drawnNodes to an even sample of the nodes in view, and return how many are in view. */
  selectDrawnNodes() {
    const { viewport, model, explorer } = this;
    const { x, y } = this.coordinates;
    const isInView = (node) => viewport.contains(viewport.toPixelX(x[node]), viewport.toPixelY(y[node]), 8);
    const sample = (nodes) => nodes.filter((_, index) => (index * 0.6180339887) % 1 < MAX_DRAWN_NODES / nodes.length);
    const showsNodes = model.layout || viewport.scaleX >= MIN_NODE_SPACING_PIXELS;
    const visible = showsNodes ? model.allNodes.filter(isInView) : [];
    const emphasized = explorer.matches ?? (showsNodes ? explorer.cluster?.members : null);
    this.emphasizedNodes = emphasized && new Set(sample(emphasized.filter(isInView)));
    this.drawnNodes = [
      ...sample(visible).filter((node) => !this.emphasizedNodes?.has(node)),
      ...(this.emphasizedNodes ?? []),
    ];
    const layoutRadius =
      Math.min(Math.max(85 / Math.sqrt(visible.length + 1), 1.5), 7) * Math.min(viewport.width / 600, 1) ** 0.5;
    this.nodeRadius = model.layout ? layoutRadius : Math.min(0.62 * viewport.scaleX, 9);
    return visible.length;
  }

  strokeLines(segments, color, width) {
    const { context, viewport } = this;
    context.beginPath();
    for (const [x0, y0, x1, y1] of segments) {
      context.moveTo(viewport.toPixelX(x0), viewport.toPixelY(y0));
      context.lineTo(viewport.toPixelX(x1), viewport.toPixelY(y1));
    }
    Object.assign(context, { globalAlpha: 1, strokeStyle: color, lineWidth: width }).stroke();
  }

  fillCircle(x, y, radius, color, opacity) {
    const context = Object.assign(this.context, { fillStyle: color, globalAlpha: opacity });
    if (radius < 1.6) return context.fillRect(x - radius * 0.886, y - radius * 0.886, radius * 1.772, radius * 1.772); // equal area
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  }

  drawLayout() {
    const { x, y, edges, caption } = this.model.layout;
    const opacity = Math.min(Math.max(7 / Math.sqrt(edges.length + 1), 0.12), 0.4);
    this.strokeLines(
      edges.map(([a, b]) => [x[a], y[a], x[b], y[b]]),
      `rgba(110,120,138,${opacity})`,
      0.8,
    );
    return caption;
  }

  drawDiscs() {
    const { viewport, explorer, model } = this;
    const isInView = ({ x, y, radius }) =>
      viewport.contains(viewport.toPixelX(x), viewport.toPixelY(y), radius * viewport.scaleX);
    const discs = explorer.level.allClusters.filter(isInView);
    const links = this.selectLinks(discs);
    const linked = new Set(links.flatMap(([a, b]) => [a, b]));
    const showsNodes = viewport.scaleX >= MIN_NODE_SPACING_PIXELS;
    for (const disc of discs) {
      const isFaded = explorer.matches || (explorer.cluster && disc !== explorer.cluster && !linked.has(disc));
      const opacity = showsNodes ? 0.13 : isFaded ? 0.2 : 0.75;
      this.fillCircle(
        viewport.toPixelX(disc.x),
        viewport.toPixelY(disc.y),
        disc.radius * viewport.scaleX,
        disc.color,
        opacity,
      );
    }
    for (const [a, b, weight] of links) {
      const length = Math.hypot(b.x - a.x, b.y - a.y);
      const getEnd = (from, to) =>
        ["x", "y"].map((axis) => from[axis] + ((to[axis] - from[axis]) * 0.75 * from.radius) / length);
      const width = 0.8 + 4 * Math.max(weight / links[0][2] || 0, 0);
      this.strokeLines([[...getEnd(a, b), ...getEnd(b, a)]], `rgba(31,41,55,${explorer.cluster ? 0.65 : 0.45})`, width);
    }
    const scope = explorer.cluster ? `of the selected ${model.noun}` : "between the larger discs";
    const linkCaption = ` Lines: the ${links.length} strongest links ${scope}, by ${model.linkMeasure.toLowerCase()}; wider is stronger.`;
    return `One disc for each ${model.noun}, with an area proportional to its size.${links.length ? linkCaption : ""}${showsNodes ? "" : " Zoom in to see the nodes."}`;
  }

  /** Return [cluster, cluster, weight], strongest first: the selected cluster's links, or the strongest in view. */
  selectLinks(discs) {
    const { cluster: selected, level } = this.explorer;
    const getLinks = (cluster, count) =>
      cluster.links.slice(0, count).map(([label, weight]) => [cluster, level.byLabel.get(label), weight]);
    if (this.explorer.node != null || this.explorer.matches) return [];
    if (selected) return getLinks(selected, MAX_SELECTION_LINKS);
    const visible = new Set(discs.filter(({ radius }) => radius * this.viewport.scaleX >= MIN_LINKED_RADIUS_PIXELS));
    const links = [...visible].flatMap((disc) => getLinks(disc, 2)).filter(([, other]) => visible.has(other));
    const distinct = new Map(
      links.map((link) => [
        `${Math.min(link[0].label, link[1].label)} ${Math.max(link[0].label, link[1].label)}`,
        link,
      ]),
    );
    return [...distinct.values()].sort((a, b) => b[2] - a[2]).slice(0, MAX_OVERVIEW_LINKS);
  }

  drawNodes() {
    const { viewport, model, explorer, emphasizedNodes } = this;
    const { x, y } = this.coordinates;
    for (const node of this.drawnNodes) {
      const confidence = (model.nodes.percents?.[node] ?? 100) / 100;
      const isEmphasized = emphasizedNodes?.has(node);
      const isMatch = isEmphasized && explorer.matches;
      const opacity = isMatch ? 1 : (0.3 + 0.7 * confidence ** 2) * (emphasizedNodes && !isEmphasized ? 0.35 : 1);
      const radius = isMatch ? Math.max(this.nodeRadius, emphasizedNodes.size < 300 ? 5 : 2) : this.nodeRadius;
      this.fillCircle(
        viewport.toPixelX(x[node]),
        viewport.toPixelY(y[node]),
        radius,
        model.getCluster(node, explorer.level).color,
        opacity,
      );
    }
  }

  drawSelectedNode() {
    const { viewport, model, explorer } = this;
    const { node } = explorer;
    const { x, y } = this.coordinates;
    const marker = getElement("marker");
    marker.hidden = node == null;
    if (node == null) return;
    const partners = model.getPartners(node).map(([partner]) => partner);
    this.strokeLines(
      partners.map((partner) => [x[node], y[node], x[partner], y[partner]]),
      "rgba(31,41,55,0.7)",
      1.3,
    );
    for (const end of [...partners, node]) {
      const { color } = model.getCluster(end, explorer.level);
      this.fillCircle(viewport.toPixelX(x[end]), viewport.toPixelY(y[end]), Math.max(this.nodeRadius, 4.5), color, 1);
    }
    const [left, top] = [viewport.toPixelX(x[node]), viewport.toPixelY(y[node])];
    Object.assign(marker.style, { left: `${left}px`, top: `${top}px` });
    this.reservedBoxes.push({ left: left - 12, top: top - 12, width: 24, height: 24 });
  }

  drawAxes() {
    const { context, viewport } = this;
    const { axisTitles, origin } = this.model.layout;
    const { width, height } = viewport;
    const getTicks = (low, high, count, isInteger) => {
      const magnitude = 10 ** Math.floor(Math.log10((high - low) / count));
      const step = Math.max(
        magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude * count >= (high - low) * 0.999),
        isInteger ? 1 : 0,
      );
      const first = Math.ceil(low / step);
      return Array.from(
        { length: Math.min(Math.floor(high / step) - first + 1, 50) },
        (_, index) => (first + index) * step,
      );
    };
    const formatTick = (value) =>
      value.toLocaleString("en", {
        maximumSignificantDigits: 9,
        notation: Math.abs(value) >= 1e7 ? "compact" : "standard",
      });
    Object.assign(context, { globalAlpha: 0.85, fillStyle: "white" }).fillRect(0, height - 38, width, 38);
    context.fillRect(0, 0, 22, height);
    Object.assign(context, {
      globalAlpha: 1,
      fillStyle: "#566172",
      font: `12px ${this.fontFamily}`,
      textAlign: "center",
      textBaseline: "middle",
    });
    for (const tick of getTicks(
      origin[0] + viewport.toDataX(50),
      origin[0] + viewport.toDataX(width - 20),
      Math.max(width / 90, 5),
      false,
    )) {
      context.fillRect(viewport.toPixelX(tick - origin[0]), height - 38, 1, 4);
      context.fillText(formatTick(tick), viewport.toPixelX(tick - origin[0]), height - 26);
    }
    context.fillText(truncateText(axisTitles[0], width / 8), width / 2, height - 10);
    context.save();
    context.rotate(-Math.PI / 2);
    context.fillText(truncateText(axisTitles[1], height / 8), -height / 2, 11);
    context.restore();
    context.textAlign = "left";
    for (const tick of getTicks(
      origin[1] + viewport.toDataY(height - 46),
      origin[1] + viewport.toDataY(10),
      height / 60,
      axisTitles[1] === "Cluster",
    )) {
      context.fillText(formatTick(tick), 24, viewport.toPixelY(tick - origin[1]));
    }
    this.reservedBoxes.push({ left: 0, top: height - 38, width, height: 38 }, { left: 0, top: 0, width: 48, height });
  }

  /** Return the label's item, the node or the disc at a pixel, if any. */
  pickItem(x, y, maxDistance = PICK_RADIUS_PIXELS) {
    const { viewport, explorer, model } = this;
    const label = this.labelBoxes?.find(
      (box) => x >= box.left && x <= box.left + box.width && y >= box.top && y <= box.top + box.height,
    );
    if (label) return label.item;
    const [nodeX, nodeY] = [this.coordinates.x, this.coordinates.y];
    const findNearest = (items, getDistance, limit) => {
      let best = null;
      for (const item of items) {
        const distance = getDistance(item);
        if (distance <= limit) [best, limit] = [item, distance];
      }
      return best;
    };
    const getDistance = (dataX, dataY) => Math.hypot(viewport.toPixelX(dataX) - x, viewport.toPixelY(dataY) - y);
    const discs = model.layout ? [] : explorer.level.allClusters;
    const disc = findNearest(
      discs,
      (cluster) => getDistance(cluster.x, cluster.y) - cluster.radius * viewport.scaleX,
      maxDistance,
    );
    if (disc && disc !== explorer.cluster && !explorer.matches) return disc; // a second click reaches its nodes
    return findNearest(this.drawnNodes ?? [], (node) => getDistance(nodeX[node], nodeY[node]), maxDistance) ?? disc;
  }

  showTooltip(x, y) {
    const { model, explorer, viewport } = this;
    const [item, tooltip] = [this.pickItem(x, y), getElement("tooltip")];
    tooltip.hidden = item == null;
    this.canvas.style.cursor = item == null ? "" : "pointer";
    if (item == null) return;
    const confidence = model.nodes.percents?.[item];
    const lines =
      typeof item === "number"
        ? [
            model.nodes.names[item],
            model.getCluster(item, explorer.level).title,
            confidence != null && `confidence ${formatProbability(confidence / 100)}`,
          ]
        : [item.title, formatCount(item.size, "node")];
    setChildren(
      tooltip,
      lines.map((line, index) => line && createElement(index ? "div" : "b", {}, truncateText(line, 120))),
    );
    tooltip.style.left = `${Math.max(0, Math.min(x + 14, viewport.width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${y + 16 + tooltip.offsetHeight > viewport.height ? y - 10 - tooltip.offsetHeight : y + 16}px`;
  }
}
