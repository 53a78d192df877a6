// One key press turns one slide. The extension would stop at each cell of a slide, where nothing changes.
function turn(event, app, notebook) {
  if (document.body.dataset.jpDeckMode !== "presenting" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest(".cm-editor, input, textarea, [contenteditable=true]")) return;
  if (event.key === "Escape" && event.shiftKey) return app.commands.execute("deck:stop");
  const keys = event.target.closest(".jupyter-widgets")
    ? { PageDown: 1, PageUp: -1 } // a control keeps the arrows and the space bar
    : { PageDown: 1, PageUp: -1, ArrowRight: 1, ArrowLeft: -1, " ": event.shiftKey ? -1 : 1 };
  if (!keys[event.key]) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  const starts = notebook.widgets.flatMap((cell, k) =>
    cell.model.getMetadata("slideshow")?.slide_type === "slide" ? [k] : [],
  );
  const now = starts.findLastIndex((k) => k <= notebook.activeCellIndex);
  notebook.activeCellIndex = starts[now + keys[event.key]] ?? notebook.activeCellIndex;
  notebook.activate();
}

// Run the lesson, so that every slider is live, and then present it from the top.
(async () => {
  const until = async (find) => {
    while (!find()) await new Promise((wake) => setTimeout(wake, 100));
    return find();
  };
  const notice = Object.assign(document.createElement("div"), { id: "deck-notice" });
  notice.textContent = "Running the lesson…";
  document.body.append(notice);
  try {
    const app = await until(() => window.jupyterapp);
    await app.restored;
    const panel = await app.commands.execute("docmanager:open", { path: LESSON, factory: "Notebook" });
    await panel.context.ready;
    await panel.sessionContext.ready;
    await until(() => app.shell.currentWidget === panel && app.commands.hasCommand("deck:start"));
    await app.commands.execute("notebook:run-all-cells");
    panel.content.activeCellIndex = 0;
    if (!app.shell.leftCollapsed) app.shell.collapseLeft();
    await app.commands.execute("deck:start");
    window.addEventListener("keydown", (event) => turn(event, app, panel.content), true);
  } finally {
    notice.remove();
  }
})();
