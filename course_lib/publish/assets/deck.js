// Shows a running notebook as slides. LESSON is its path. The cells stay JupyterLab's own, and so stay live.
(async () => {
  const PATIENCE = 45_000; // after this many milliseconds the slides open, though cells are still running
  const CONTROL = ".jupyter-widgets :is(input, select, button, [contenteditable], .noUi-handle), summary, a";
  const WANTS_ARROWS = ".noUi-handle, select, [contenteditable], input:not([type=checkbox])";
  const body = document.body;
  body.insertAdjacentHTML(
    "beforeend",
    `<div id="deck-notice" class="covering" role="status"><p>Starting JupyterLab…</p>
       <button id="deck-interrupt" hidden>Interrupt</button> <button id="deck-dismiss">Do not wait</button></div>
     <nav id="deck-bar" hidden><button id="deck-back" aria-label="Previous slide">‹</button>
       <span id="deck-number"></span><button id="deck-next" aria-label="Next slide">›</button>
       <button id="deck-toggle" title="Shift-Escape"></button></nav>`,
  );
  const part = (name) => document.getElementById(`deck-${name}`);
  const say = (text) => (part("notice").firstChild.textContent = text);
  const presenting = () => body.classList.contains("deck");
  const pause = () => new Promise((wake) => setTimeout(wake, 100));
  let app, panel, notebook, touched, pending;
  let place = Number(sessionStorage.getItem(LESSON));

  // A cell marked "slide" begins one, and cells marked "skip" are on none.
  function slides() {
    const found = [];
    for (const cell of notebook.widgets) {
      const kind = cell.model.getMetadata("slideshow")?.slide_type;
      if (kind === "slide" || (kind !== "skip" && !found.length)) found.push([]);
      if (kind !== "skip") found.at(-1).push(cell);
    }
    return found;
  }
  const onSlide = (selector) => [...notebook.node.querySelectorAll(`.deck-shown ${selector}`.trim())];
  const resized = new ResizeObserver(() => (pending ??= requestAnimationFrame(fit)));

  function show(wanted) {
    const all = slides();
    place = Math.max(0, Math.min(wanted, all.length - 1));
    sessionStorage.setItem(LESSON, place);
    touched = false;
    body.classList.remove("deck-blank");
    resized.disconnect();
    for (const cell of notebook.widgets) cell.node.classList.toggle("deck-shown", all[place].includes(cell));
    for (const cell of all[place]) resized.observe(cell.node);
    for (const choice of onSlide("details.choice")) Object.assign(choice, { open: false, name: "choice" });
    notebook.mode = "command";
    notebook.activeCellIndex = notebook.widgets.indexOf(all[place][0]);
    document.activeElement.blur();
    part("number").textContent = `${place + 1} / ${all.length}`;
    fit();
  }

  // Choose the largest type at which the slide fits, and share out the room that is left.
  function fit() {
    pending = null;
    if (!presenting()) return;
    const set = (name, value) => body.style.setProperty(`--${name}`, value);
    const room = () => 0.945 * innerHeight - onSlide("").at(-1).getBoundingClientRect().bottom;
    const right = (node) => node.getBoundingClientRect().left + node.scrollWidth;
    const fits = () => room() >= 0 && onSlide(":is(mjx-math, table)").every((node) => right(node) < 0.975 * innerWidth);
    // Monospaced type is small enough for its longest line, unless nobody could then read it: that line wraps.
    const typeFor = (texts) => {
      const letters = Math.max(50, ...texts.flatMap((text) => text.split("\n")).map((line) => line.length));
      return `${Math.max(innerHeight / 42, (0.92 * innerWidth) / (0.605 * letters))}px`;
    };
    if (touched && fits()) return; // nothing may move under the lecturer's hand
    const code = slides()[place].filter((cell) => cell.model.type === "code" && !cell.inputHidden);
    set("code", typeFor(code.map((cell) => cell.model.sharedModel.getSource())));
    set("results", typeFor(onSlide(".jp-OutputArea pre").map((node) => node.textContent)));
    set("slack", "0px");
    const choices = touched ? [] : onSlide("details.choice");
    const longest = choices.sort((a, b) => b.lastChild.textContent.length - a.lastChild.textContent.length)[0];
    if (longest) longest.open = true;
    let [low, high] = [0.55, touched ? Number(body.style.getPropertyValue("--scale")) : 1.5];
    while (high - low > 0.02) {
      const scale = (low + high) / 2;
      set("scale", scale);
      if (fits()) low = scale;
      else high = scale;
    }
    set("scale", low);
    set("slack", `${Math.max(0, room()) / 4}px`);
    if (longest) longest.open = false;
  }

  function present(on) {
    body.classList.toggle("deck", on);
    for (let node = notebook.node; node !== body; node = node.parentNode) node.classList.toggle("deck-stage", on);
    part("toggle").textContent = on ? "✕" : "Present";
    part("toggle").ariaLabel = on ? "Leave the slides" : "Present";
    if (on) app.shell.activateById(panel.id);
    if (on) show(place);
    else notebook.scrollToItem(notebook.activeCellIndex);
  }

  async function rerun(cells) {
    for (const cell of cells.filter((cell) => cell.model.type === "code")) {
      notebook.activeCellIndex = notebook.widgets.indexOf(cell);
      await app.commands.execute("notebook:run-cell");
    }
  }

  // What a key does on a slide: an action, "through" to whatever has the focus, or nothing.
  function meaning({ key, shiftKey, ctrlKey, metaKey, altKey, target }) {
    const editing = target.closest(".cm-editor");
    if (key === "Escape" && shiftKey) return () => present(false);
    if (key === "Enter" && (shiftKey || ctrlKey || metaKey || altKey))
      return () => rerun(editing ? [notebook.activeCell] : slides()[place]);
    if (ctrlKey || metaKey || altKey) return editing && "through";
    if (key === "PageDown") return () => show(place + 1);
    if (key === "PageUp") return () => show(place - 1);
    if (editing) {
      const editor = notebook.activeCell.editor; // past its first or last line lies another cell
      const edge = { ArrowUp: 0, ArrowDown: editor.lineCount - 1 }[key];
      const leaving = edge === editor.getCursorPosition().line && !target.closest(".jp-mod-completer-active");
      return !leaving && "through";
    }
    if (target.closest(CONTROL)?.matches(WANTS_ARROWS)) return "through";
    if (target.closest(CONTROL) && [" ", "Enter"].includes(key)) return "through";
    const step = { ArrowRight: 1, ArrowDown: 1, Enter: 1, " ": shiftKey ? -1 : 1, ArrowLeft: -1, ArrowUp: -1 }[key];
    if (step) return () => show(place + step);
    if (key === "Home" || key === "End") return () => show(key === "Home" ? 0 : Infinity);
    if (["b", "B", "."].includes(key)) return () => body.classList.toggle("deck-blank");
    if (key === "f") return () => (document.fullscreenElement ? document.exitFullscreen() : body.requestFullscreen());
  }

  function listen() {
    const during = (node, type, act, first = true) =>
      node.addEventListener(type, (event) => presenting() && act(event), first);
    during(window, "keydown", (event) => {
      if (event.target.closest(".jp-Dialog, #deck-notice")) return;
      const action = meaning(event);
      touched ||= Boolean(action);
      if (action === "through") return;
      event.stopImmediatePropagation(); // JupyterLab never hears it; the browser keeps its own keys
      if (action) event.preventDefault();
      if (action) action();
    });
    during(notebook.node, "keydown", (event) => event.target.closest(".cm-editor") || event.stopPropagation(), false);
    during(window, "pointerdown", () => (touched = true));
    during(window, "dblclick", (event) => event.target.closest(".jp-MarkdownCell") && event.stopPropagation());
    during(window, "click", (event) => event.detail && event.target.closest("summary, button")?.blur());
    during(window, "resize", () => ((touched = false), fit()));
    part("back").onclick = () => show(place - 1);
    part("next").onclick = () => show(place + 1);
    part("toggle").onclick = () => present(!presenting());
    part("interrupt").onclick = () => panel.sessionContext.session.kernel.interrupt();
    part("bar").hidden = false;
  }

  // Run every cell, even after an error. Returns what went wrong, if anything did.
  async function runAll() {
    const code = notebook.widgets.filter((cell) => cell.model.type === "code" && cell.model.sharedModel.getSource());
    const waiting = () => code.filter((cell) => cell.model.executionCount === null);
    for (const { model } of code) {
      model.clearExecution();
      model.setMetadata("tags", ["raises-exception"]);
    }
    const tell = () => say(`Running the lesson: ${code.length - waiting().length} of ${code.length} cells…`);
    const ticking = setInterval(tell, 200);
    const started = app.commands.execute("notebook:run-all-cells"); // it returns at the first error
    present(true);
    part("interrupt").hidden = false;
    await Promise.allSettled([started]);
    await Promise.allSettled(code.map((cell) => cell.outputArea.future?.done));
    await pause(); // for the last cell's count
    clearInterval(ticking);
    part("interrupt").hidden = true;
    const errorOf = (cell) => cell.model.outputs.toJSON().find((output) => output.output_type === "error");
    const failed = code.filter(errorOf);
    if (!failed.length) return waiting().length ? `${waiting().length} cells did not run. Reload to try again.` : "";
    const { ename, evalue } = errorOf(failed[0]);
    const before = slides().filter(([first]) => notebook.widgets.indexOf(first) <= notebook.widgets.indexOf(failed[0]));
    const others = failed.length > 1 ? ` So did ${failed.length - 1} later cells.` : "";
    return `A cell on or just after slide ${before.length} failed.${others}\n${ename}: ${evalue}`;
  }

  // The copy is thrown away, so there is nothing to ask about before a reload.
  const onlyTheCopyIsOpen = () => app && [...app.shell.widgets("main")].every((w) => w === panel || !w.context);
  addEventListener("beforeunload", (event) => onlyTheCopyIsOpen() && event.stopImmediatePropagation(), true);
  part("dismiss").onclick = () => (part("notice").hidden = true);
  const impatient = setTimeout(() => part("notice").classList.remove("covering"), PATIENCE);
  let trouble;
  try {
    while (!(app = window.jupyterapp)) await pause();
    await app.restored;
    panel = await app.commands.execute("docmanager:open", { path: LESSON, factory: "Notebook" });
    notebook = panel.content;
    say("Starting Python…");
    await panel.context.ready;
    await panel.sessionContext.ready;
    while (app.shell.currentWidget !== panel) {
      app.shell.activateById(panel.id);
      await pause();
    }
    listen();
    trouble = await runAll();
  } catch (error) {
    trouble = `The lesson could not be run. ${error}`;
  }
  clearTimeout(impatient);
  say(trouble);
  part("dismiss").textContent = "Go on anyway";
  part("notice").classList.toggle("failed", Boolean(trouble));
  part("notice").hidden = !trouble;
  body.dataset.deck = trouble ? "failed" : "ready";
})();
