// A session's images. They are fetched with the token and shown from memory, so no address gives one away.

import { attachment } from "./api.js";
import { sessionId } from "./current.js";
import { show } from "./dialog.js";
import { button, el } from "./dom.js";

/** @import {Block, Image} from "./types.js" */

/** @type {Map<string, Promise<string>>} */
const addresses = new Map();
let opening = Promise.resolve(true);

/** @param {Block[]} blocks */
export function gallery(blocks = []) {
  const images = blocks.flatMap((block) => block.attachment ?? []);
  return images.length > 0 && el("div", "gallery", ...images.map(thumbnail));
}

/**
 * Images are asked of the tab's session, so those of one that is being opened have to wait.
 * @param {Promise<boolean>} opened
 */
export function holdImages(opened) {
  opening = opened;
  opened.then(() => opening === opened && (opening = Promise.resolve(true)));
}

export function forgetImages() {
  for (const address of addresses.values()) address.then(URL.revokeObjectURL, () => {});
  addresses.clear();
}

/** @param {Image} image */
function thumbnail(image) {
  const name = image.display_name ?? "An image";
  return button(picture(image, name), () => show(name, picture(image, name)), "thumbnail");
}

/**
 * @param {Image} image
 * @param {string} alt
 */
function picture({ attachment_id: id, width, height }, alt) {
  const element = el("img", { alt, width, height });
  const address = addresses.get(id) ?? opening.then((isOpen) => (isOpen ? attachment(sessionId(), id) : Promise.reject())).then(URL.createObjectURL);
  addresses.set(id, address);
  address.then((source) => (element.src = source), () => addresses.delete(id));
  return element;
}
