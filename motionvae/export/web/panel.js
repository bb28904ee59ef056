// The style picker, the action buttons and the half-life slider. Names are only ever set as text,
// never as HTML.
const ACTION_KEYS = "ZXCVBMGHJKL";

const stylePicker = document.getElementById("style");
const halfLifeSlider = document.getElementById("half-life");

export class Panel {
  constructor(character) {
    this.character = character;
    // Requests wait here until `update` writes them into the state.
    this.pendingAction = 0;
    this.hasPendingStyle = false;

    this.#fillStylePicker();
    this.actionButtons = character.metadata.actions.map((name, i) => this.#createButton(name, i));
    document.getElementById("actions").append(...this.actionButtons);
    halfLifeSlider.max = Math.max(halfLifeSlider.max, character.halfLife);
    halfLifeSlider.value = character.halfLife;
    document.getElementById("credit").textContent = character.metadata.credit;
    addEventListener("keydown", event => this.#handleKey(event));
  }

  #fillStylePicker() {
    const { styles } = this.character.metadata;
    const names = ["plain", ...styles.map(style => style.name)];
    names.forEach((name, i) => stylePicker.add(new Option(`${i}  ${name}`)));
    stylePicker.selectedIndex = this.character.style;
    stylePicker.addEventListener("change", () => { this.hasPendingStyle = true; });
    for (const element of [stylePicker.parentNode, document.getElementById("style-keys")]) {
      element.style.display = styles.length ? "" : "none";
    }
  }

  #createButton(actionName, index) {
    const button = document.createElement("button");
    button.type = "button";
    button.textContent = `${ACTION_KEYS[index] ?? ""} ${actionName}`;
    button.addEventListener("click", () => { this.pendingAction = index + 1; });
    return button;
  }

  #handleKey({ code, repeat, ctrlKey, metaKey }) {
    if (repeat || ctrlKey || metaKey) return;
    const symbol = code.at(-1); // of a code such as "KeyZ" or "Digit3"
    if (code.startsWith("Key")) this.actionButtons[ACTION_KEYS.indexOf(symbol)]?.click();
    if (code.startsWith("Digit") && Number(symbol) <= this.character.metadata.styles.length) {
      stylePicker.selectedIndex = Number(symbol);
      this.hasPendingStyle = true;
    }
  }

  // Apply the pending requests, and show `speed` in m/s. Call this between steps: what is written
  // into the state during one would be lost.
  update(speed) {
    const { character } = this;
    if (this.hasPendingStyle) character.style = stylePicker.selectedIndex;
    if (this.pendingAction) character.act(this.pendingAction);
    this.hasPendingStyle = false;
    this.pendingAction = 0;
    character.halfLife = halfLifeSlider.value;

    document.getElementById("half-life-value").textContent = `${character.halfLife.toFixed(2)} s`;
    document.getElementById("status").textContent = `${speed.toFixed(1)} m/s`;
    this.actionButtons.forEach((button, i) => { button.ariaPressed = i + 1 == character.action; });
  }
}
