// What the user has written and not sent. It is kept in `localStorage`, so all tabs share it and it outlasts them.

const PREFIX = "unsent/";

/**
 * What the browser had no room for.
 * @type {Map<string, string>}
 */
const overflow = new Map();
/** @type {{kind: string, listener: (name: string) => void}[]} */
const watchers = [];

/**
 * The values of one kind, by name.
 * @template Value
 */
export class Store {
  #prefix;

  /** @param {string} kind */
  constructor(kind) {
    this.kind = kind;
    this.#prefix = `${PREFIX}${kind}/`;
  }

  /**
   * @param {string} name
   * @returns {Value | undefined}
   */
  get(name) {
    const key = this.#prefix + name;
    try {
      return JSON.parse(overflow.get(key) ?? localStorage.getItem(key) ?? "null") ?? undefined;
    } catch {
      return undefined;
    }
  }

  /**
   * @param {string} name
   * @param {Value | undefined} value undefined removes it
   */
  set(name, value) {
    const key = this.#prefix + name;
    overflow.delete(key);
    try {
      if (value === undefined) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(value));
    } catch {
      overflow.set(key, JSON.stringify(value));
    }
    announce(key);
  }

  names() {
    const keys = new Set([...Object.keys(localStorage), ...overflow.keys()]);
    return [...keys].filter((key) => key.startsWith(this.#prefix)).map((key) => key.slice(this.#prefix.length));
  }

  /** @param {(name: string) => void} listener hears of the changes of this tab and of others */
  watch(listener) {
    watchers.push({ kind: this.kind, listener });
  }
}

export function clearStores() {
  overflow.clear();
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(PREFIX)) localStorage.removeItem(key);
  }
}

/** @param {string} key */
function announce(key) {
  const [, kind, name] = key.split("/");
  for (const watcher of watchers) {
    if (watcher.kind === kind) watcher.listener(name);
  }
}

addEventListener("storage", ({ key }) => key?.startsWith(PREFIX) && announce(key));
addEventListener("beforeunload", (event) => {
  if (overflow.size > 0) event.preventDefault();
});
