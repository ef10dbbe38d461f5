// The panels of the folded ads are kept compressed until the first of them is opened.
const others = document.getElementById("others");
let panels;

function unpack() {
  const bytes = Uint8Array.from(atob(others.dataset.panels), (letter) => letter.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(inflated).json();
}

others.querySelectorAll(".ad").forEach((ad, index) => {
  const fill = async () => ad.insertAdjacentHTML("beforeend", (await (panels ??= unpack()))[index]);
  ad.addEventListener("toggle", fill, { once: true });
});

const find = document.getElementById("find");
find.hidden = false;
find.addEventListener("input", () => {
  const wanted = find.value.trim().toLowerCase();
  others.open = wanted !== "";
  for (const ad of document.querySelectorAll(".ad")) {
    ad.hidden = !ad.querySelector("b").textContent.toLowerCase().includes(wanted);
  }
});
