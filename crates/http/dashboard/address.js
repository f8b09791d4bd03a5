// What the page's address names: the open key, and the range of its history.

/** @type {(name: string) => string | undefined} */
const named = (name) => new URLSearchParams(location.hash.slice(1)).get(name) || undefined;

export const linkedKey = () => named("key");
export const linkedRange = () => named("range");

/** @type {(key: string, range?: string) => string} the range stays as it is unless one is given */
export const linkTo = (key, range = linkedRange()) => `#${new URLSearchParams(range ? { key, range } : { key })}`;
