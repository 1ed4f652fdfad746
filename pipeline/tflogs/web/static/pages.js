// Every page works without this script. It adds copy buttons, follows open runs, and keeps a long search going.
"use strict";

const FOLLOW_MILLISECONDS = 3000;
const ENOUGH_MATCHES = 100;

/** Resolves to the parsed page, or to null if it cannot be had. No text is ever parsed as HTML here. */
function loadPage(url) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.responseType = "document";
    request.timeout = 60000;
    request.onloadend = () => resolve(request.status === 200 ? request.response : null);
    request.send();
  });
}

function setUpCopyButtons() {
  for (const button of document.querySelectorAll("[data-copy]")) {
    button.hidden = false;
    button.addEventListener("click", async () => {
      const text = button.nextElementSibling;
      try {
        await navigator.clipboard.writeText(text.textContent);
        button.textContent = "Copied";
      } catch {
        // Browsers keep the clipboard from a page that is not served over HTTPS.
        getSelection().selectAllChildren(text);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = "Copy"), 2000);
    });
  }
}

/** Replaces the live part of the page every few seconds, but never under a reader who is busy with it. */
async function follow() {
  const isAtEnd = () => innerHeight + scrollY >= document.documentElement.scrollHeight - 200;
  for (let live; (live = document.querySelector("#live[data-follow]")); ) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MILLISECONDS));
    const followsEnd = live.dataset.follow === "end";
    const isBusy = () =>
      document.hidden || !getSelection().isCollapsed || live.querySelector("a:focus-visible") || (followsEnd && !isAtEnd());
    const page = isBusy() ? null : await loadPage(location.href);
    if (!page || isBusy()) continue;
    const fresh = page.getElementById("live");
    if (!fresh) return location.reload();
    if (fresh.isEqualNode(live)) continue;
    live.replaceWith(fresh);
    document.title = page.title;
    if (followsEnd) scrollTo(0, document.documentElement.scrollHeight);
  }
}

/** One request searches a limited number of events. This goes on to earlier ones until the page has enough. */
async function continueSearch() {
  const matches = document.getElementById("matches");
  for (let next; (next = document.querySelector("[data-continue]")) && matches.children.length < ENOUGH_MATCHES; ) {
    const page = await loadPage(next.href);
    if (!page) return;
    matches.append(...page.getElementById("matches").children);
    document.getElementById("progress").replaceChildren(...page.getElementById("progress").childNodes);
  }
}

/** Leaves the empty fields of a form out of the address. */
function tidyAddresses() {
  for (const form of document.querySelectorAll("form:not([method])")) {
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
  }
}

setUpCopyButtons();
tidyAddresses();
follow();
continueSearch();
