// Keyboard, gamepad and touch, as one stick. Keys are physical codes, so WASD suits every layout.
export const WALK_TILT = 0.5; // the stick's tilt for the cruising speed; 1 is a run
const DEAD_ZONE = 0.15; // a smaller tilt counts as 0
const STRAFE_BUTTON = 4; // a gamepad's left bumper
const ACTION_BUTTON_COUNT = 4; // a gamepad's A, B, X and Y

const heldKeys = new Set();
const touchStick = document.querySelector("#stick");
let touchAxes = null; // rightward and backward, from -1 to 1, while the touch stick is held
let gamepadButtons = []; // whether each was pressed at the last reading

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey) return;
  heldKeys.add(event.code);
  // These keys would otherwise also operate the focused form control.
  if (/^(Arrow|Key|Digit)/.test(event.code)) event.preventDefault();
});
addEventListener("keyup", event => heldKeys.delete(event.code));
addEventListener("blur", () => heldKeys.clear());

function trackPointer(event) {
  if (!event.buttons) return;
  touchStick.setPointerCapture(event.pointerId);
  touchAxes = [event.offsetX, event.offsetY].map(pixels => 2 * pixels / touchStick.offsetWidth - 1);
}
touchStick.addEventListener("pointerdown", trackPointer);
touchStick.addEventListener("pointermove", trackPointer);
touchStick.addEventListener("lostpointercapture", () => { touchAxes = null; });

function isHeld(...codes) {
  return codes.some(code => heldKeys.has(code));
}

// Return the rightward and backward axes and the tilt of the keys, or else of touch or `gamepad`.
function readAxes(gamepad) {
  const keyRight = isHeld("KeyD", "ArrowRight") - isHeld("KeyA", "ArrowLeft");
  const keyBack = isHeld("KeyS", "ArrowDown") - isHeld("KeyW", "ArrowUp");
  if (keyRight || keyBack) {
    const tilt = isHeld("ShiftLeft", "ShiftRight") ? 1 : WALK_TILT;
    return { right: keyRight, back: keyBack, tilt };
  }
  const [right, back] = touchAxes ?? gamepad?.axes ?? [0, 0];
  return { right, back, tilt: Math.min(1, Math.hypot(right, back)) };
}

// Return the stick. `angle` is radians leftward from straight ahead. `tilt` is 0 to stand, 0.5 to
// walk and 1 to run. `action` is the number of one whose gamepad button was just pressed, or 0.
export function readStick() {
  const gamepad = navigator.getGamepads?.().find(Boolean);
  const previousButtons = gamepadButtons;
  gamepadButtons = gamepad?.buttons.map(button => button.pressed) ?? [];
  const actionButtons = gamepadButtons.slice(0, ACTION_BUTTON_COUNT);
  const { right, back, tilt } = readAxes(gamepad);
  return {
    angle: Math.atan2(-right, -back),
    tilt: tilt > DEAD_ZONE ? tilt : 0,
    isStrafing: isHeld("KeyF") || gamepadButtons[STRAFE_BUTTON],
    action: 1 + actionButtons.findIndex((isPressed, i) => isPressed && !previousButtons[i]),
  };
}
