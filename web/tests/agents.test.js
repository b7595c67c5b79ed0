// Sessions of other processes and projects, seen from the workbench.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { after, test } from "node:test";

import { launch, look, say, shown, visit } from "./browser.js";
import { Scenario, calls, said, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

/** A shell on a terminal of its own, which `script` lends it. Killing that closes the terminal. */
function terminal(scenario, line) {
  const child = scenario.spawn(["-qefc", `stty cols 100 rows 30; ${line}`, "/dev/null"], { TERM: "xterm", CLAT: scenario.binary, SHELL: "/bin/sh" }, "script");
  let screen = "";
  child.stdout.on("data", (bytes) => {
    screen += bytes;
    if (String(bytes).includes("\x1b[6n")) child.stdin.write("\x1b[1;1R");
    if (String(bytes).includes("\x1b[c")) child.stdin.write("\x1b[?62c");
  });
  return { child, shows: (pattern) => until(() => screen.match(pattern)) };
}

test("three background sessions outlast their terminal: one is answered here, one is joined, and one is killed and resumed", async (t) => {
  const [scenario, gate] = [await Scenario.start(t), Promise.withResolvers()];
  scenario.title = "";
  scenario.rule = (request) => {
    const [prompts, results] = [said(request, "user").join("\n"), said(request, "tool")];
    if (prompts.includes("Go on")) return "Resumed.";
    if (prompts.includes("Briefly")) return "Steered.";
    if (prompts.includes("Asker")) return results.length === 0 ? calls("write_file", { path: "asked.txt", content: "yes\n" }) : "Written.";
    if (prompts.includes("Thinker")) return ["Pondering", gate.promise];
    return calls("run_command", { command: results.length === 0 ? "echo $((6*7)) >kept.txt; cat kept.txt" : "sleep 2113" });
  };
  const first = terminal(scenario, "$CLAT --trust --mode read-only --bg Asker; $CLAT --bg Thinker; $CLAT --bg Victim; echo started; exec cat");
  await first.shows(/started/);
  const [asker, thinker, victim] = await first.shows(/session-[0-9a-f-]{36}/g);
  first.child.kill("SIGKILL");
  await first.child.ended;

  const states = async () => Object.fromEntries(JSON.parse(await scenario.run("session", "list", "--json")).map(({ id, state }) => [id, state]));
  const sleeps = () => execFileSync("ps", ["-Ao", "args"], { encoding: "utf8" }).split("\n").includes("sleep 2113");
  await until(async () => sleeps() && (await states())[asker] === "waiting");
  assert.deepEqual(await states(), { [asker]: "waiting", [thinker]: "running", [victim]: "running" });

  const { page, leave } = await visit(t, browser, await scenario.serve());
  await page.locator("#sessions").getByRole("link", { name: /needs you/ }).click();
  await page.getByRole("button", { name: "Allow once" }).click({ trial: true });
  await look(page, "background");
  await page.getByRole("button", { name: "Allow once" }).click();
  await shown(page, "Written.");
  assert.equal(scenario.read("asked.txt"), "yes\n");

  await page.locator(`#${thinker}`).click();
  await shown(page, "Pondering");
  const second = terminal(scenario, `$CLAT attach ${thinker}`);
  await second.shows(/Pondering/);
  second.child.stdin.write("Briefly");
  await second.shows(/Briefly/);
  second.child.stdin.write("\r");
  await page.locator("#queued").getByText("Briefly").waitFor();
  gate.resolve();
  await Promise.all([second.shows(/Steered\./), shown(page, "Steered.")]);

  const folder = `../storage/sessions/${readdirSync(scenario.path("../storage/sessions"))[0]}/${victim}`;
  process.kill(JSON.parse(scenario.read(`${folder}/clat-owner.json`)).pid, "SIGKILL");
  await until(async () => !sleeps() && (await states())[victim] === "closed");
  await page.locator(`#${victim}`).click();
  await shown(page, "sleep 2113");
  await say(page, "Go on");
  await shown(page, "Resumed.");
  const [kept, cut] = said(scenario.requests.at(-1), "tool");
  assert.match(kept, /42/);
  assert.match(cut, /interrupted/i);
  await leave();
});

test("one server holds every trusted project, and starts a session in a worktree", async (t) => {
  const scenario = await Scenario.start(t, "Over there.", calls("write_file", { path: "new.txt", content: "hi\n" }), "Made.");
  scenario.write("../other/a.txt", "a\n");
  scenario.write("../stranger/a.txt", "a\n");
  const other = scenario.path("../other");
  scenario.commit("../other");
  await scenario.run("exec", "--trust", "-C", other, "Elsewhere");
  const server = await scenario.serve();
  await assert.rejects(server.call("session.new", { project: scenario.path("../stranger") }), /no trusted project/);

  const { page, leave } = await visit(t, browser, server);
  await page.getByLabel("Project", { exact: true }).selectOption(other);
  await page.getByRole("link", { name: /Elsewhere/ }).click();
  await shown(page, "Over there.");
  await page.getByLabel("Start in a worktree").click();
  await page.locator("#worktree").getByText(/worktree task-/).waitFor();
  await say(page, "Make a file");
  await shown(page, "Made.");
  await look(page, "worktree");
  assert.deepEqual(readdirSync(other).sort(), [".git", "a.txt"]);
  await page.locator("#stop").waitFor({ state: "hidden" });
  await say(page, "/worktree merge ");
  await shown(page, "Merged new.txt");
  assert.equal(scenario.read("../other/new.txt"), "hi\n");
  await leave();
});
