// How the names of keys relate to one another.

const MAX_ANCESTORS = 3;

/** @type {(key: string) => string[]} the farthest first */
export const ancestors = (key) =>
  [...key.matchAll(/\//g)].slice(0, MAX_ANCESTORS).flatMap(({ index }) => key.slice(0, index) || []);

/** @type {(key: string, composition?: string) => string} a gateway with its own recipe learns under `key@recipe` */
export function callersKey(key, composition = "default") {
  const recipe = `@${composition}`;
  return composition !== "default" && key.endsWith(recipe) ? key.slice(0, -recipe.length) : key;
}
