// Keyboard shortcuts. Escape leaves a field, so that the other keys work.
const KEYS = {
  "j": () => turn(1),
  "k": () => turn(-1),
  "t": showTitle,
  "/": () => {
    byId("search").focus();
    byId("search").select();
  },
};

addEventListener("keydown", event => {
  const {key, target} = event, isField = target.matches("input:not([type=checkbox]), select");
  if (event.ctrlKey || event.metaKey || event.altKey || !(isField ? key === "Escape" : Object.hasOwn(KEYS, key))) return;
  event.preventDefault();
  if (isField) target.blur();
  else KEYS[key]();
});
