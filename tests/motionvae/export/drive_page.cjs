// Usage: node drive_page.cjs URL SCREENSHOT_DIRECTORY CHROMIUM
// Plays the page in headless Chromium, and prints a JSON report of its checkpoints and errors.
// The libraries come from node_modules, at the versions that the page names. Nothing else loads.
const fs = require("fs");
const path = require("path");
const { chromium } = require("playwright-core");

const [pageUrl, screenshotDirectory, browserPath] = process.argv.slice(2);
const MODULES_DIRECTORY = path.join(__dirname, "..", "..", "node_modules");
const TIMEOUT_MS = 120000;
const report = { errors: [] };

function getInstalledVersion(packageName) {
  const manifest = fs.readFileSync(path.join(MODULES_DIRECTORY, packageName, "package.json"));
  return JSON.parse(manifest).version;
}

// Answer a request to the CDN from node_modules, and report any other external request.
function routeRequest(route) {
  const url = route.request().url();
  if (url.startsWith(pageUrl) || url.startsWith("blob:")) return route.continue();
  const [, packageName, version, file] = url.match(/\/npm\/([\w-]+)@([\d.]+)\/(.*)/) ?? [];
  if (packageName && getInstalledVersion(packageName) == version) {
    return route.fulfill({
      path: path.join(MODULES_DIRECTORY, packageName, file),
      headers: { "access-control-allow-origin": "*" },
    });
  }
  report.errors.push(`unexpected request for ${url}`);
  return route.abort();
}

// Open the page, with the exports of main.js and THREE as its globals.
async function openPage(browser) {
  const page = await browser.newPage({ viewport: { width: 720, height: 440 }, hasTouch: true });
  page.on("pageerror", error => report.errors.push(String(error)));
  page.on("console", message => {
    if (message.type() == "error") report.errors.push(message.text());
  });
  await page.route("**", routeRequest);
  await page.goto(pageUrl);
  await page.evaluate(async () => {
    Object.assign(window, await import("./main.js"), { THREE: await import("three") });
  });
  return page;
}

// Count the character's own frames, so that the results do not depend on the machine's speed.
function waitFrames(page, frameCount) {
  return page.evaluate(async frameCount => {
    const readClock = () => character.state[character.metadata.clock_index];
    const start = readClock();
    while (Math.abs(readClock() - start) < frameCount) await new Promise(requestAnimationFrame);
  }, frameCount);
}

function waitUntil(page, condition) {
  return page.waitForFunction(condition, null, { timeout: TIMEOUT_MS });
}

async function recordCheckpoint(page, name) {
  report[name] = await page.evaluate(() => ({
    root: [...character.root],
    floor: character.floor,
    style: character.style,
    halfLife: character.halfLife,
    toes: character.metadata.toes.map(
      toe => bones[toe].getWorldPosition(new THREE.Vector3()).toArray(),
    ),
  }));
  await page.screenshot({ path: path.join(screenshotDirectory, `${name}.png`) });
}

// Set the root just before the next step: one that is set during a step would be lost.
function teleport(page, root) {
  return page.evaluate(root => {
    const originalStep = character.step;
    character.step = (...command) => {
      character.step = originalStep;
      character.root.set(root);
      return character.step(...command);
    };
  }, root);
}

async function climbStairs(page) {
  await page.keyboard.down("w");
  await waitUntil(page, () => character.root[1] > 4);
  await recordCheckpoint(page, "stairs");
  await waitUntil(page, () => character.root[1] > 5.3);
  await page.keyboard.up("w");
  await waitFrames(page, 50);
  await recordCheckpoint(page, "deck");
}

async function walkIntoWall(page) {
  await teleport(page, [-6.5, 4, -Math.PI / 2]);
  await page.keyboard.down("d");
  await waitFrames(page, 120);
  await recordCheckpoint(page, "wall");
  await page.keyboard.up("d");
}

async function usePanel(page) {
  await page.keyboard.press("6");
  await page.locator("#half-life").fill("0.1");
  await page.locator("button").nth(1).click();
  await waitUntil(page, () => character.action == 2);
  await waitUntil(page, () => character.action == 0);
  await recordCheckpoint(page, "panel");
  await page.selectOption("#style", { index: 0 });
}

async function useTouchStick(page) {
  const box = await page.locator("#stick").boundingBox();
  const devTools = await page.context().newCDPSession(page);
  const touchPoints = [{ x: box.x + 30, y: box.y + box.height / 2 }];
  await devTools.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints });
  await waitFrames(page, 60);
  await devTools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await recordCheckpoint(page, "touch");
}

async function useGamepad(page) {
  await page.evaluate(() => {
    navigator.getGamepads = () => [null, { axes: [0, 0.5], buttons: [] }];
  });
  await waitFrames(page, 60);
  await recordCheckpoint(page, "gamepad");
}

async function main() {
  const browser = await chromium.launch({
    executablePath: browserPath,
    args: [
      "--enable-unsafe-swiftshader",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  const page = await openPage(browser);
  await waitFrames(page, 5);
  await recordCheckpoint(page, "start");
  await climbStairs(page);
  await walkIntoWall(page);
  await usePanel(page);
  await useTouchStick(page);
  await useGamepad(page);
  report.labels = await page.locator("option, button").allTextContents();
  console.log(JSON.stringify(report));
  await browser.close();
}

main();
