// Opens the page: at the violation if there is one, and else on the whole run.

/** @import { Partition } from "./run.js" */
import { Chart } from "./chart.js";
import { byId } from "./dom.js";
import { showFilters } from "./filters.js";
import { listenToKeys, listenToPointer } from "./gestures.js";
import { List } from "./list.js";
import { showLegend, showState, showVerdict } from "./panels.js";
import { Run } from "./run.js";
import { View } from "./view.js";

function openRun() {
  const run = new Run(JSON.parse(byId("run", HTMLScriptElement).text));
  const view = new View(run);
  const chart = new Chart(view);
  new List(view);
  showVerdict(view);
  showState(view);
  showLegend();
  showFilters(view);
  listenToPointer(chart, view);
  listenToKeys(chart, view);

  const copies = (/** @type {Partition} */ it) => it.acks * (it.assignment.last?.replicas.length ?? 0);
  const busiest = run.partitions.toSorted((a, b) => copies(b) - copies(a)).at(0) ?? null;
  view.partition = run.violation ? run.event(run.violation.index).partition : busiest;
  view.refilter();
  view.showAll();
  view.select(run.moment(run.stages.times.at(0) ?? run.end));
  view.showViolation();
}

openRun();
