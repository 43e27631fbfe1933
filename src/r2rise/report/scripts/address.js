// The selection lives in the URL, so that links, reload and Back keep it.

export const linkTo = (selection) => `#${new URLSearchParams(selection)}`;

/** The view, episode and frame that the URL names; what it does not name is null. */
export function selectionInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const whole = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : null);
  return { view: whole("view"), episode: whole("episode"), frame: whole("frame") };
}

/** Go to a selection, even the one that is already in the URL. */
export function visit(link, { replace = false } = {}) {
  if (link !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", link || "#");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Note where the player is, without a new step for Back. */
export const remember = (link) => history.replaceState(null, "", link);
