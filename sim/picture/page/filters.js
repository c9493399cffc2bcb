// The controls that narrow the chart and the list.

/** @import { Kind } from "./data.js" */
/** @import { View } from "./view.js" */
import { byId, make } from "./dom.js";
import { byName } from "./rows.js";

/** @type {Record<Kind, string>} */
const KIND_HINTS = {
  violation: "The broken invariant",
  stage: "The parts of the run",
  fault: "Faults and their ends",
  process: "Starts, stops, pauses and deaths",
  quorum: "Roles in the metadata quorum, and the active controller",
  fencing: "Registrations and fencing",
  leadership: "Partitions' leaders, ISRs and ELRs",
  truncation: "Truncations and certified losses",
  warning: "What the nodes log as warnings and errors",
  replication: "Appends, copies, high watermarks and log starts",
  answer: "Replies to writes",
  metadata: "Metadata applied, and its snapshots",
  log: "The nodes' other log lines",
  probe: "Rare branches",
};

/** @param {View} view */
export function showFilters(view) {
  /**
   * A switch for each of `items`. A click with Alt or Shift keeps only that one, or brings all back.
   * @template Item
   * @param {Item[]} items
   * @param {Set<Item>} chosen
   * @param {(item: Item) => [name: string, hint: string]} describe
   */
  const switches = (items, chosen, describe) => items.map((item) => {
    const [name, hint] = describe(item);
    const box = Object.assign(make("input", ""), { type: "checkbox" });
    box.addEventListener("click", ({ altKey, shiftKey }) => {
      const wasAlone = chosen.size === 1 && chosen.has(item);
      if (altKey || shiftKey) {
        chosen.clear();
        for (const kept of wasAlone ? items : [item]) chosen.add(kept);
      } else if (!chosen.delete(item)) {
        chosen.add(item);
      }
      view.refilter();
    });
    view.addEventListener("filter", () => (box.checked = chosen.has(item)));
    return Object.assign(make("label", "", box, name), { title: hint });
  });

  const { run } = view;
  const kinds = /** @type {Kind[]} */ (Object.keys(KIND_HINTS)).filter((it) => run.data.kinds.includes(it));
  byId("kinds", HTMLElement).append(...switches(kinds, view.kinds, (it) => [it, KIND_HINTS[it]]));
  byId("nodes", HTMLElement).append(...switches(run.nodes, view.nodes, (it) => [`${it.id}`, `node ${it.id}`]));

  const [select, choices] = [byId("partition", HTMLSelectElement), [null, ...byName(run)]];
  select.append(...choices.map((it) => make("option", "", it?.name ?? "all partitions")));
  select.addEventListener("change", () => {
    view.partition = choices[select.selectedIndex];
    view.refilter();
  });
  view.addEventListener("filter", () => (select.selectedIndex = choices.indexOf(view.partition)));

  // One who searches wants every kind, until the search is over.
  const search = byId("search", HTMLInputElement);
  let kindsBefore = [...view.kinds];
  search.addEventListener("input", () => {
    if (view.text === "") kindsBefore = [...view.kinds];
    if (view.text === "" || search.value === "") {
      view.kinds.clear();
      for (const kind of search.value === "" ? kindsBefore : kinds) view.kinds.add(kind);
    }
    view.text = search.value;
    view.refilter();
  });
}
