// Everything on the page follows from the data and the address.
function render() {
  const view = state();
  renderTable(view);
  renderMap(view);
  renderPanel(view);
}

put("subject", sources.length ? "report" : `atlas of ${counted(rows.length, "known rule")}`);
showScores();
startSearch();
startTable();
startLegend();
startMap();
startPanel();
render();
if (state().has("task")) showTitle();
