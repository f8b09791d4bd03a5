// The dialog in which a control is set, changed or removed.

/** @import { Control } from "./wire.js" */
import * as api from "./api.js";
import { FIELDS } from "./controls.js";
import { byId, html, input, name, onClick, render } from "./dom.js";
import { readToken } from "./sign-in.js";

const UNITS = {
  share: { label: "Percent of requests", min: 0, max: 100, factor: 100 },
  fraction: { label: "Value, from 0 to 1", min: 0, max: 1, factor: 1 },
  count: { label: "Number of ratings", min: 1, max: 10_000, factor: 1 },
};

const dialog = /** @type {HTMLDialogElement} */ (byId("control-dialog"));
const [field, arm, amount, choice, lapse] = ["field", "arm", "amount", "choice", "lapse"].map((part) =>
  input(`control-${part}`),
);
/** @type {Partial<Control>} what the dialog was opened on: a control, or only the key for a new one */
let opened = {};
/** @type {string | undefined} in memory only, so that it is gone with the page */
let adminToken;
let isRemoving = false;

/**
 * @param {() => number} nowMs the learner's time
 * @param {() => void} changed called once the learner has stored a change
 */
export function enableControlForm(nowMs, changed) {
  render(field, ...Object.entries(FIELDS).map(([value, { title }]) => html("option", { value }, title)));
  onClick("data-control", (control) => open(JSON.parse(control)));
  field.addEventListener("change", () => {
    amount.value = "";
    fitToField();
  });
  byId("control-cancel").addEventListener("click", () => dialog.close());
  byId("control-remove").addEventListener("click", () => send({ [field.value]: null }).then(changed));
  // Enter would save, even if it was a removal that called for the token.
  input("admin-token").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !isRemoving) return;
    event.preventDefault();
    byId("control-remove").click();
  });
  byId("control-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const { unit } = FIELDS[field.value];
    const value = unit === "switch" ? choice.value === "true" : amount.valueAsNumber / UNITS[unit].factor;
    const remainingS = Math.max(Math.round((Number(opened.lapses_at_ms) - nowMs()) / 1000), 1);
    const forS = lapse.value === "kept" ? remainingS : Number(lapse.value) || undefined;
    send({ [field.value]: value, for_s: forS }).then(changed);
  });
}

/** @param {Partial<Control>} control */
function open(control) {
  [opened, isRemoving] = [control, false];
  const { key, value, lapses_at_ms: lapsesAtMs } = control;
  const exists = value !== undefined;
  render(byId("control-title"), exists ? "Change a control" : "Set a control");
  render(byId("control-scope"), ...(key ? ["For ", name(key), " and the keys under it."] : ["For every key."]));
  field.value = control.field ?? "off";
  arm.value = control.arm ?? "";
  choice.value = String(value !== false);
  const { unit } = FIELDS[field.value];
  // Rounded, since 0.07 × 100 is not quite 7.
  amount.value =
    exists && unit !== "switch" ? String(Number((Number(value) * UNITS[unit].factor).toPrecision(12))) : "";
  byId("control-lapse-kept").hidden = !lapsesAtMs;
  lapse.value = lapsesAtMs ? "kept" : "";
  field.disabled = arm.readOnly = exists;
  byId("control-remove").hidden = !exists;
  render(byId("control-error"));
  fitToField();
  dialog.showModal();
}

/** @type {(element: HTMLInputElement, isUsed: boolean) => void} a hidden field must not hold up the form's checks */
function use(element, isUsed) {
  element.disabled = !isUsed;
  element.parentElement?.toggleAttribute("hidden", !isUsed);
}

function fitToField() {
  const { isOfArm, unit } = FIELDS[field.value];
  use(arm, isOfArm);
  use(choice, unit === "switch");
  use(amount, unit !== "switch");
  if (unit === "switch") return;
  [amount.min, amount.max] = [String(UNITS[unit].min), String(UNITS[unit].max)];
  render(byId("control-unit"), UNITS[unit].label);
}

/** @param {Record<string, unknown>} change */
async function send(change) {
  isRemoving = change[field.value] === null;
  const [tokenField, complain] = [input("admin-token"), render.bind(null, byId("control-error"))];
  complain();
  if (!tokenField.disabled) {
    adminToken = readToken(tokenField, complain);
    if (!adminToken) return;
  }
  try {
    const target = { key: opened.key, arm: arm.disabled ? undefined : arm.value };
    const { known, set } = await api.set({ ...target, ...change }, adminToken);
    use(tokenField, false);
    if (known || !set.length || !target.arm) return dialog.close();
    open(set[0]);
    complain("It is set, but the learner has seen no such arm here. If the name is mistyped, remove the control.");
  } catch (error) {
    const needsToken = api.isRefusal(error, "unauthorized") || api.isRefusal(error, "forbidden");
    if (!needsToken) return complain(`That did not go through: ${api.explain(error)}.`);
    complain(adminToken ? "The learner did not accept that as its admin token." : "This needs the admin token.");
    use(tokenField, true);
    tokenField.focus();
  }
}
