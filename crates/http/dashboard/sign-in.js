// Asks for tokens.

import { token } from "./api.js";
import { byId, input, render } from "./dom.js";

/**
 * Takes the token out of a field, into which it may have been pasted with the rest of its header.
 * @type {(field: HTMLInputElement, complain: (text: string) => void) => string | undefined}
 */
export function readToken(field, complain) {
  const text = field.value.trim().replace(/^(authorization:\s*)?bearer\s+/i, "");
  field.value = "";
  if (/^[!-~]+$/.test(text)) return text;
  complain("A token is made of visible ASCII characters, with no spaces. Paste the token alone.");
}

/** Resolves once a token has been entered. */
export async function signIn() {
  const [form, complain] = [byId("sign-in"), render.bind(null, byId("sign-in-error"))];
  complain(token.get() && "The learner did not accept that token.");
  token.forget();
  form.hidden = false;
  while (!token.get()) {
    input("token").focus();
    /** @type {Event} */
    const submission = await new Promise((resolve) => form.addEventListener("submit", resolve, { once: true }));
    submission.preventDefault();
    const entered = readToken(input("token"), complain);
    if (entered) token.set(entered);
  }
  form.hidden = true;
}
