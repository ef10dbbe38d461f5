// The page keeps a what-if, and the service renders each part of the page for it.
const $ = (id) => document.getElementById(id);
const features = () => [...document.querySelectorAll("[data-feature]")];
const shownAds = () => [...document.querySelectorAll("#slate li")].map((row) => row.dataset.ad);

const bids = new Map();
const newest = {}; // each part's latest request, so that a slow answer cannot replace a newer one
let ownAds = [];

function whatIf() {
  const known = features().filter((field) => field.value.trim());
  return {
    given: Object.fromEntries(known.map((field) => [field.dataset.feature, field.value])),
    bids: Object.fromEntries(bids),
    max_ads: $("max-ads") && Number($("max-ads").value),
    ads: ownAds,
  };
}

async function ask(part, question) {
  const token = $("token").value.trim();
  try {
    const response = await fetch(`explorer/api/${part}`, {
      method: "POST",
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      body: JSON.stringify(question),
    });
    return response.status === 401 ? { error: "That is not the token." } : await response.json();
  } catch (cause) {
    return { error: `The service did not answer: ${cause.message}` };
  }
}

// Replace one part of the page, keeping the focus. Says whether it did.
async function refresh(part, extra = {}) {
  const request = (newest[part] = ask(part, { ...whatIf(), ...extra }));
  $(part).ariaBusy = "true";
  const { html, error } = await request;
  if (request !== newest[part]) return false;
  if (html) {
    const focused = $(part).contains(document.activeElement) && document.activeElement;
    $(part).innerHTML = html;
    if (focused) ($(focused.id) ?? $("swap-0"))?.focus();
  }
  $(part).ariaBusy = "false";
  $("error").textContent = error ?? "";
  $("error").hidden = !error;
  document.querySelector("main").classList.toggle("stale", !html);
  return Boolean(html);
}

function setStep(step, last) {
  $("step").max = last;
  $("step").value = step;
  $("back").ariaDisabled = $("step").value === "0";
  $("forward").ariaDisabled = $("step").value === $("step").max;
}

async function showLastStep() {
  if (await refresh("entropy")) setStep($("moment").dataset.step, $("moment").dataset.last);
}

function moveStep(by) {
  setStep($("step").valueAsNumber + by, $("step").max);
  refresh("entropy", { step: $("step").valueAsNumber });
}

function solve() {
  ownAds = [];
  for (const field of features()) field.classList.toggle("given", field.value.trim() !== "");
  refresh("slate");
  showLastStep();
  refresh("left_out");
}

// Put an ad at a position. If it stood elsewhere in the slate, the two ads trade places.
function place(ad, position) {
  const ads = shownAds();
  if (!(position in ads)) return;
  if (ads.includes(ad)) ads[ads.indexOf(ad)] = ads[position];
  ads[position] = ad;
  ownAds = ads;
  refresh("slate");
}

function showBid() {
  $("bid").value = bids.get($("ad").value) ?? Number($("ad").selectedOptions[0].dataset.bid);
}

function setBid(ad, bid) {
  if (Number.isNaN(bid)) bids.delete(ad);
  else bids.set(ad, bid);
  const items = [...bids].map(([name, amount]) => {
    const item = document.createElement("li");
    const undo = item.appendChild(document.createElement("button"));
    Object.assign(undo, { type: "button", textContent: `${name} bids $${amount} · undo` });
    undo.dataset.undo = name;
    return item;
  });
  $("bids").replaceChildren(...items);
  $("ad").value = ad;
  showBid();
  solve();
}

async function openNetwork(network) {
  if (await refresh("network", { network })) document.querySelector("dialog").showModal();
}

async function start() {
  if (!(await refresh("controls"))) return;
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  solve();
}

const buttons = {
  back: () => moveStep(-1),
  forward: () => moveStep(1),
  restore: solve,
  clear: () => {
    for (const field of features()) field.value = "";
    solve();
  },
  "open-ad": () => openNetwork($("ad").value),
  "open-general": () => openNetwork(null),
};

document.addEventListener("click", ({ target }) => {
  const data = target.dataset;
  if ("move" in data) place(target.closest("li").dataset.ad, Number(data.move));
  else if ("network" in data) openNetwork(data.network);
  else if ("try" in data) setBid(data.ad, Number(data.try));
  else if ("undo" in data) {
    setBid(data.undo, NaN);
    $("bid").focus();
  } else buttons[target.id]?.();
});

document.querySelector("main").addEventListener("change", ({ target }) => {
  if ("swap" in target.dataset) place(target.value, Number(target.dataset.swap));
  else if (target.id === "ad") showBid();
  else if (target.id === "bid") {
    if (target.reportValidity()) setBid($("ad").value, target.valueAsNumber);
  } else if (target.id !== "step") solve();
});

$("step").addEventListener("input", () => moveStep(0));
$("controls").addEventListener("submit", (event) => event.preventDefault());
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  start();
});
if ($("unlock").hidden) start();
