// The data of the report. A node is an index into the node arrays, and a cluster is an object.

const STRAY_LABEL = -1;
const GOLDEN_ANGLE = 2.399963;

/** Return the text of an inline data element, which may be gzip in base64. */
async function readDataElement(id) {
  const { type, textContent } = getElement(id);
  if (type !== "application/gzip") return textContent;
  const binary = atob(textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Return a function from a node to its list of [target, value]. */
function createRowReader({ lengths, targets, values }) {
  const indptr = new Uint32Array(lengths.length + 1);
  lengths.forEach((length, node) => (indptr[node + 1] = indptr[node] + length));
  return (node) =>
    targets.slice(indptr[node], indptr[node + 1]).map((target, index) => [target, values[indptr[node] + index]]);
}

class Model {
  constructor(data) {
    Object.assign(this, data);
    this.allNodes = Array.from(this.nodes.names.keys());
    this.getPartners = createRowReader(this.nodes.partners);
    this.getAlternatives = createRowReader(this.nodes.alternatives);
    this.foldedTexts = [];
    const { percents } = this.nodes;
    const nodesByConfidence = percents ? this.allNodes.toSorted((a, b) => percents[b] - percents[a]) : this.allNodes;
    this.levels.forEach((level, index) => this.indexLevel(level, index, nodesByConfidence));
  }

  /** Link the clusters of a level to their members, parents and discs. The strays act as one more cluster. */
  indexLevel(level, index, nodesByConfidence) {
    level.index = index;
    level.clusters.sort((a, b) => b.size - a.size);
    const strays = {
      label: STRAY_LABEL,
      size: this.summary.nStrays,
      title: "Strays",
      findings: [],
      links: [],
      measures: [],
    };
    level.allClusters = strays.size ? [...level.clusters, strays] : level.clusters;
    level.byLabel = new Map(level.allClusters.map((cluster) => [cluster.label, cluster]));
    for (const cluster of level.allClusters) {
      cluster.color =
        cluster.label === STRAY_LABEL ? this.strayColor : this.palette[cluster.label % this.palette.length];
      Object.assign(cluster, {
        level,
        members: [],
        children: [],
        parent: this.levels[index - 1]?.byLabel.get(cluster.parent),
      });
      cluster.parent?.children.push(cluster);
    }
    for (const node of nodesByConfidence) level.byLabel.get(level.labels[node]).members.push(node);
    const [labels, xs, ys] = level.discs ?? [[]];
    labels.forEach((label, disc) => {
      const cluster = level.byLabel.get(label);
      Object.assign(cluster, { x: xs[disc], y: ys[disc], radius: Math.sqrt(cluster.size) });
    });
  }

  /** Return the {x, y} arrays of all nodes. In a disc they follow a Fermat spiral, the most confident first. */
  getCoordinates(level) {
    if (this.layout) return this.layout;
    if (!level.coordinates) {
      const [x, y] = [0, 1].map(() => new Float32Array(this.allNodes.length));
      for (const cluster of level.allClusters) {
        const spacing = Math.max(cluster.radius - 0.7, 0) / Math.sqrt(Math.max(cluster.members.length - 0.5, 1));
        cluster.members.forEach((node, rank) => {
          x[node] = cluster.x + spacing * Math.sqrt(rank + 0.5) * Math.cos(rank * GOLDEN_ANGLE) * (cluster.size > 1);
          y[node] = cluster.y + spacing * Math.sqrt(rank + 0.5) * Math.sin(rank * GOLDEN_ANGLE) * (cluster.size > 1);
        });
      }
      level.coordinates = { x, y };
    }
    return level.coordinates;
  }

  getCluster(node, level = this.levels[this.mainLevel]) {
    return level.byLabel.get(level.labels[node]);
  }

  getKey(node) {
    return (this.nodes.keys ?? this.nodes.names)[node];
  }

  /** Search names and keys. An item is a node, or a cluster, which is found by its title. */
  searchItems(items, query) {
    const { names, keys } = this.nodes;
    const getFoldedTexts = (item) =>
      typeof item === "number"
        ? (this.foldedTexts[item] ??= (keys ? [names[item], keys[item]] : [names[item]]).map(foldText))
        : [foldText(item.title)];
    return searchRows(items, query, getFoldedTexts, (item) => (typeof item === "number" ? names[item] : item.title));
  }
}
