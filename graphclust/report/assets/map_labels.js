// Places the labels of one frame of the map, in order of priority, so that none overlaps another.

const LABEL_HEIGHT = 18;
const MAX_CLUSTER_LABELS = 60;
const MAX_NAMED_NODES = 120;
const MAX_AVOIDED_NODES = 2000;
const PIXELS_PER_TITLE = 50_000; // limits the titles that are wider than their disc, since they hide the map

class LabelPlacer {
  constructor(map) {
    const { viewport, model, explorer, context, reservedBoxes: boxes } = map;
    Object.assign(this, { map, viewport, model, explorer, context, boxes });
    const nodes = model.layout && map.drawnNodes.length <= MAX_AVOIDED_NODES ? map.drawnNodes : [];
    this.nodePixels = nodes.map((node) => this.getNodePixel(node));
  }

  getNodePixel(node) {
    const { x, y } = this.map.coordinates;
    return [this.viewport.toPixelX(x[node]), this.viewport.toPixelY(y[node])];
  }

  measureWidth(text, isBoxed) {
    this.context.font = `${isBoxed ? 600 : 400} 12px ${this.map.fontFamily}`;
    return Math.ceil(this.context.measureText(text).width) + (isBoxed ? 12 : 2);
  }

  /** Add a label at the free vertical offset from (x, y) that covers the fewest nodes. Return whether one was free. */
  addLabel(item, text, [x, y], offsets, isBoxed) {
    const { viewport, boxes } = this;
    if (!viewport.contains(x, y)) return false;
    const width = this.measureWidth(text, isBoxed);
    const left = Math.max(this.model.layout?.axisTitles ? 51 : 2, Math.min(x - width / 2, viewport.width - width - 2));
    const overlaps = (top, box) =>
      left < box.left + box.width + 2 &&
      box.left < left + width + 2 &&
      top < box.top + box.height + 1 &&
      box.top < top + LABEL_HEIGHT + 1;
    const countCovered = (top) =>
      this.nodePixels.filter(([nodeX, nodeY]) =>
        overlaps(top, { left: nodeX - 4, top: nodeY - 4, width: 8, height: 8 }),
      ).length;
    const [top] = offsets
      .map((offset) => y + offset - LABEL_HEIGHT / 2)
      .filter((top) => top >= 0 && top + LABEL_HEIGHT <= viewport.height && !boxes.some((box) => overlaps(top, box)))
      .sort((a, b) => countCovered(a) - countCovered(b));
    if (top != null) boxes.push({ left, top, width, height: LABEL_HEIGHT, item, text, isBoxed });
    return top != null;
  }

  addNodeLabel(node, offset, isBoxed = false) {
    this.addLabel(
      node,
      truncateText(this.model.nodes.names[node], 24),
      this.getNodePixel(node),
      [offset, -offset],
      isBoxed,
    );
  }

  /** Return the member that is nearest to the median of a cluster's members. */
  getMedianMember(cluster) {
    const { layout } = this.model;
    const getMedian = (values) =>
      Float64Array.from(cluster.members, (node) => values[node]).sort()[cluster.members.length >> 1];
    const [x, y] = [getMedian(layout.x), getMedian(layout.y)];
    const getDistance = (node) =>
      Math.hypot((layout.x[node] - x) * this.viewport.scaleX, (layout.y[node] - y) * this.viewport.scaleY);
    return cluster.members.reduce((best, node) => (getDistance(node) < getDistance(best) ? node : best));
  }

  /** Label the selected and the largest clusters with their titles, and further discs with their numbers. */
  addClusterLabels() {
    const { viewport, model, explorer } = this;
    const selected = explorer.cluster ? [explorer.cluster, ...this.map.selectLinks().map(([, other]) => other)] : [];
    const maxTitles = (viewport.width * viewport.height * (model.layout ? 1.6 : 1)) / PIXELS_PER_TITLE;
    let [nTitles, nLabels] = [0, 0];
    for (const cluster of new Set([
      ...selected,
      ...(selected.length > 1 && !model.layout ? [] : explorer.level.allClusters),
    ])) {
      const maxLength = viewport.width < 500 ? 18 : 32;
      const isTruncated = cluster.title.length > maxLength; // truncated titles may be equal
      const title = truncateText((isTruncated ? `#${cluster.label} ` : "") + cluster.title, maxLength);
      const isSelected = selected.includes(cluster);
      if (model.layout) {
        if (nTitles >= maxTitles || (cluster.members.length < 3 && !(isSelected && cluster.members.length))) continue;
        const pixel = this.getNodePixel((cluster.medianMember ??= this.getMedianMember(cluster)));
        nTitles += this.addLabel(cluster, title, pixel, [-20, 20, -38, 38, -56, 56], true);
        continue;
      }
      const [pixel, radius] = [
        [viewport.toPixelX(cluster.x), viewport.toPixelY(cluster.y)],
        cluster.radius * viewport.scaleX,
      ];
      if ((radius < 13 && !isSelected) || nLabels >= MAX_CLUSTER_LABELS || !viewport.contains(...pixel)) continue;
      const offsets = radius < 24 ? [-radius - 11, radius + 11] : [0, -20, 20];
      const fitsDisc = this.measureWidth(title, true) < 2.4 * radius;
      const allowsTitle = fitsDisc || nTitles < (selected.length > 1 ? 1 : maxTitles);
      const hasTitle = allowsTitle && this.addLabel(cluster, title, pixel, offsets, true);
      nTitles += hasTitle && !fitsDisc;
      nLabels +=
        hasTitle ||
        (cluster.label !== STRAY_LABEL &&
          this.addLabel(cluster, `#${cluster.label}`, pixel, radius < 13 ? offsets : [0], false));
    }
  }

  /** Render the labels, and return their boxes. */
  placeLabels() {
    const { map, model, explorer } = this;
    const otherNodes = (nodes) =>
      nodes.length <= MAX_NAMED_NODES ? nodes.filter((node) => node !== explorer.node) : [];
    if (explorer.node != null) this.addNodeLabel(explorer.node, 24, true);
    if (explorer.matches) {
      const matches = otherNodes([...map.emphasizedNodes]);
      for (const [x, y] of matches.map((node) => this.getNodePixel(node)))
        this.boxes.push({ left: x - 5, top: y - 5, width: 10, height: 10 });
      for (const node of matches) this.addNodeLabel(node, 17);
    } else {
      if (!(model.groups && model.layout)) this.addClusterLabels(); // balanced groups are spread over the whole map
      if (this.viewport.magnification > 1.5)
        for (const node of otherNodes(map.drawnNodes)) this.addNodeLabel(node, map.nodeRadius + 9);
    }
    const labels = this.boxes.filter((box) => box.text != null);
    const createLabel = ({ left, top, width, text, item, isBoxed }) => {
      const style = `left:${left}px;top:${top}px;width:${width}px;border-color:${item.color ?? "currentColor"}`;
      return createElement("span", { class: isBoxed ? "boxed" : "plain", dir: "auto", style }, text);
    };
    setChildren(getElement("map-labels"), labels.map(createLabel));
    return labels;
  }
}
