// Places the nodes of a graph without cycles in layers, so that few edges cross and none passes
// through a node. It knows nothing of the page.

/** How often the slots are sorted, and then moved, towards their neighbours. */
const SWEEPS = 8;

/**
 * The place of a node, or of the edges from one node where they pass through a layer.
 * @typedef {object} Slot
 * @property {number} layer
 * @property {number} center Across the layer.
 * @property {number} size Across the layer.
 * @property {Slot[]} sources Its neighbours in the layer before.
 * @property {Slot[]} targets Its neighbours in the next layer.
 */

/** @typedef {{ from: number, to: number }} Edge */

/**
 * Returns a slot for each node, and for each edge the slots that it goes through.
 * @param {number} count Of the nodes.
 * @param {Edge[]} edges
 * @param {number} size Of a node, across its layer.
 * @param {number} gap Between two slots of a layer.
 */
export function arrange(count, edges, size, gap) {
  const depths = findDepths(count, edges);
  /** @type {Slot[][]} */
  const layers = Array.from({ length: Math.max(0, ...depths) + 1 }, () => []);
  /** @type {(layer: number, size: number) => Slot} */
  const addSlot = (layer, size) => {
    const slot = { layer, center: 0, size, sources: [], targets: [] };
    layers[layer].push(slot);
    return slot;
  };
  const nodes = depths.map((layer) => addSlot(layer, size));

  // The long edges from one node run together for as long as they can.
  const trunks = nodes.map((node) => [node]);
  const routes = edges.map(({ from, to }) => {
    const trunk = trunks[from];
    const length = depths[to] - depths[from];
    while (trunk.length < length) {
      trunk.push(addSlot(depths[from] + trunk.length, 0));
      link(trunk[trunk.length - 2], trunk[trunk.length - 1]);
    }
    link(trunk[length - 1], nodes[to]);
    return [...trunk.slice(0, length), nodes[to]];
  });

  const extent = Math.max(...layers.map((layer) => breadth(layer, gap)));
  for (const layer of layers) {
    place(layer, () => extent / 2, gap, extent);
  }
  for (let sweep = 0; sweep <= SWEEPS; sweep += 1) {
    const isForward = sweep % 2 === 0;
    /** @param {Slot} slot */
    const wanted = (slot) => meanCenter(isForward ? slot.sources : slot.targets) ?? slot.center;
    for (const layer of isForward ? layers : layers.toReversed()) {
      layer.sort((one, other) => wanted(one) - wanted(other));
      place(layer, wanted, gap, extent);
    }
  }
  return { nodes, routes, layers: layers.length, extent };
}

/**
 * Returns each node's layer. A bolt follows its last source, and a spout lies just before its first
 * subscriber.
 * @param {number} count
 * @param {Edge[]} edges
 */
function findDepths(count, edges) {
  const depths = Array.from({ length: count }, () => 0);
  let hasChanged = true;
  while (hasChanged) {
    hasChanged = false;
    for (const { from, to } of edges) {
      if (depths[to] <= depths[from]) {
        depths[to] = depths[from] + 1;
        hasChanged = true;
      }
    }
  }
  return depths.map((depth, node) => {
    const next = edges.filter(({ from }) => from === node).map(({ to }) => depths[to]);
    return depth === 0 && next.length > 0 ? Math.min(...next) - 1 : depth;
  });
}

/**
 * @param {Slot} source
 * @param {Slot} target
 */
function link(source, target) {
  source.targets.push(target);
  target.sources.push(source);
}

/**
 * @param {Slot[]} layer
 * @param {number} gap
 */
function breadth(layer, gap) {
  return layer.reduce((sum, slot) => sum + slot.size + gap, -gap);
}

/** @param {Slot[]} slots */
function meanCenter(slots) {
  const sum = slots.reduce((sum, slot) => sum + slot.center, 0);
  return slots.length > 0 ? sum / slots.length : undefined;
}

/**
 * Moves the slots of a layer as near to where they are wanted as their order and `extent` allow.
 * Slots that would overlap form a group, which is shifted by the mean of what its members want.
 * @param {Slot[]} layer
 * @param {(slot: Slot) => number} wanted
 * @param {number} gap
 * @param {number} extent
 */
function place(layer, wanted, gap, extent) {
  /** @type {{ slots: Slot[], shift: number }[]} */
  const groups = [];
  let packedUpTo = 0;
  for (const slot of layer) {
    const packed = packedUpTo + slot.size / 2;
    packedUpTo += slot.size + gap;
    let group = { slots: [slot], shift: wanted(slot) - packed };
    slot.center = packed;
    for (let last = groups.at(-1); last && last.shift > group.shift; last = groups.at(-1)) {
      const slots = [...last.slots, ...group.slots];
      const total = last.shift * last.slots.length + group.shift * group.slots.length;
      group = { slots, shift: total / slots.length };
      groups.pop();
    }
    groups.push(group);
  }
  const slack = extent - breadth(layer, gap);
  for (const { slots, shift } of groups) {
    for (const slot of slots) {
      slot.center += Math.max(0, Math.min(slack, shift));
    }
  }
}
