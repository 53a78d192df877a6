// The book's controls, search and side bar. Data come as scripts, since a page on file:// may not fetch.
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};
const loading = {};
const load = (src) =>
  (loading[src] ??= new Promise((done, fail) => {
    const script = make("script", { src, onload: () => done(script), onerror: () => fail(delete loading[src]) });
    document.head.append(script);
  }));

// An equation that is too wide shrinks, but only so far. After that it scrolls.
window.MathJax = {
  tex: { inlineMath: [["$", "$"], ["\\(", "\\)"]] },
  options: { enableMenu: false },
  startup: {
    async pageReady() {
      await MathJax.startup.defaultPageReady();
      for (const svg of document.querySelectorAll('mjx-container > svg[width$="ex"]'))
        svg.style.minWidth = `${0.72 * parseFloat(svg.getAttribute("width"))}ex`;
      for (const math of document.querySelectorAll("mjx-container:not([display])")) {
        const stop = math.nextSibling; // a comma must not begin a line
        if (!/^[,.:;?)]/.test(stop?.nodeValue)) continue;
        const rest = stop.splitText(1);
        rest.before(make("span", { style: "white-space: nowrap" }, math, stop));
      }
      document.getElementById(decodeURIComponent(location.hash.slice(1)))?.scrollIntoView();
    },
  },
};

// A recording has a film for each combination of stops. A film is a list of frames, of one unless it trains.
function play(figure) {
  const { folder, controls, film: length, seconds, settings } = JSON.parse(figure.dataset.recording);
  const [picture, caption] = figure.querySelector(".on-screen").children;
  const alt = picture.firstChild.alt;
  const films = async () => (await load(`${folder}/films.js`)).films;
  const image = (number, alt = "") => make("img", { src: `${folder}/${number}.webp`, alt });
  const at = controls.map((control) => control.start);
  const filmAt = (all, stops) => all[stops.reduce((place, stop, k) => place * controls[k].stops.length + stop, 0)];
  let [asked, drawn, playing] = [0, 0, null];

  async function draw() {
    const turn = ++asked;
    try {
      const all = await films();
      const film = filmAt(all, at);
      scrub.max = film.length - 1;
      const [step, behind, over, text] = film[scrub.value];
      const layers = [image(behind, alt), image(over)];
      await Promise.all(layers.map((layer) => layer.decode()));
      if (turn < drawn) return;
      drawn = turn;
      picture.replaceChildren(...layers);
      caption.textContent = text;
      steps.value = scrub.ariaValueText = step;
      // Ask now for whatever is one move away.
      const near = at.flatMap((stop, k) => [stop - 1, stop + 1].filter((x) => x in controls[k].stops).map((x) => at.with(k, x)));
      const next = [...film.slice(scrub.value, +scrub.value + 5), ...near.map((stops) => filmAt(all, stops)[0])];
      for (const [, ...numbers] of next) numbers.slice(0, 2).forEach((number) => image(number));
    } catch {
      caption.textContent = "This frame could not be loaded. Check your connection, and move the control again.";
    }
  }

  function stop() {
    playing = null;
    start.textContent = "Start";
  }
  async function run() {
    const mine = (playing = {});
    start.textContent = "Stop";
    if (scrub.value === scrub.max) scrub.value = 0;
    while (playing === mine) {
      await Promise.all([draw(), new Promise((wake) => setTimeout(wake, (1000 * seconds) / (+scrub.max + 1)))]);
      if (playing === mine && scrub.value === scrub.max) stop();
      if (playing === mine) scrub.stepUp();
    }
  }

  const scrub = make("input", { type: "range", max: length - 1, value: 0, ariaLabel: "step" });
  const steps = make("output", { value: 0 });
  const start = make("button", { onclick: () => (playing ? stop() : run()) }, "Start");
  scrub.oninput = () => (stop(), draw());
  const rows = controls.map(({ label, kind, stops }, k) => {
    const readout = make("output", { value: stops[at[k]] });
    const input = {
      slider: () => make("input", { type: "range", max: stops.length - 1, value: at[k], ariaValueText: stops[at[k]] }),
      switch: () => make("input", { type: "checkbox", checked: at[k] }),
      choice: () => make("select", {}, ...stops.map((text, j) => new Option(text, j, false, j === at[k]))),
    }[kind]();
    input.ariaLabel = label;
    input.oninput = () => {
      at[k] = Number(kind === "switch" ? input.checked : input.value);
      if (kind === "slider") readout.value = input.ariaValueText = stops[at[k]];
      if (k < settings) (stop(), (scrub.value = 0)); // a new setting begins a new run
      draw();
    };
    const parts = { slider: [label, input, readout], switch: [input, label], choice: [label, input] }[kind];
    return make("label", { className: kind }, ...parts);
  });
  if (seconds) rows.push(make("div", { className: "training" }, start, "step", scrub, steps));
  figure.prepend(make("div", { className: "controls" }, ...rows));
  caption.ariaLive = seconds ? "off" : "polite";
  for (const type of ["pointerdown", "focusin"]) figure.firstChild.addEventListener(type, films, { once: true });
}
document.querySelectorAll(".explorer").forEach(play);

// On a narrow screen, a tap makes a picture large enough to read, and it then scrolls sideways.
addEventListener("click", ({ target }) => target.closest(".picture")?.classList.toggle("large"));

const [menu, search, found] = ["menu", "search", "found"].map((id) => document.getElementById(id));
const openMenu = (open) => (menu.ariaExpanded = document.body.classList.toggle("menu", open));
menu.onclick = () => openMenu();
addEventListener("click", ({ target }) => target.closest("#side a, #page") && openMenu(false));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") openMenu(false);
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  openMenu(true);
  search.focus();
});

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("-", " ").toLowerCase();
search.oninput = async () => {
  const { sections } = await load(`${document.body.dataset.up}search.js`);
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  const hits = sections.flatMap(([href, page, title, text]) => {
    const [head, rest] = [plain(title), plain(text)];
    const counts = words.map((word) => 10 * head.includes(word) + Math.min(rest.split(word).length - 1, 5));
    if (!words.length || counts.includes(0)) return [];
    const from = Math.max(0, rest.indexOf(words[0]) - 40);
    const excerpt = `…${text.slice(from, from + 130)}…`.replace(/[$\\{}]/g, "");
    const heading = make("b", {}, title.replace(/[$\\{}]/g, ""));
    const link = make("a", { href: document.body.dataset.up + href }, make("small", {}, page), heading, excerpt);
    return [[counts.reduce((a, b) => a + b) * (href.startsWith("notebooks") ? 2 : 1), link]];
  });
  found.replaceChildren(...hits.sort(([a], [b]) => b - a).slice(0, 30).map(([, link]) => link));
  if (words.length && !hits.length) found.append(make("p", {}, "Nothing was found."));
};

// The side bar shows the section that is being read.
const marks = [...document.querySelectorAll("#side .section")];
addEventListener("scroll", () => {
  const top = (link) => document.getElementById(link.getAttribute("href").slice(1)).getBoundingClientRect().top;
  const current = marks.findLast((link) => top(link) < innerHeight / 3);
  for (const link of marks) link.classList.toggle("current", link === current);
});
const here = document.querySelector("#side [aria-current]");
document.getElementById("side").scrollTop = here.offsetTop - innerHeight / 3;
