// The settings dialog.

import { show } from "../dialog.js";
import { browser } from "./browser.js";
import { models } from "./models.js";
import { rules } from "./rules.js";
import { wechat } from "./wechat.js";

export function openSettings() {
  show("Settings", models(), rules(), wechat(), browser());
}
