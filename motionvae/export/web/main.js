// Steps the character 30 times a second, and draws the avatar between its last two poses.
import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { MeshoptDecoder } from "three/addons/libs/meshopt_decoder.module.js";
import { DRACOLoader } from "three/addons/loaders/DRACOLoader.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";
import { Character } from "./character.js";
import { readStick, WALK_TILT } from "./input.js";
import { Level } from "./level.js";
import { Panel } from "./panel.js";

const SKY_COLOR = 0xdbe8f7;
const ADULT_HEIGHT = 1.6; // m
const MAX_FRAME_SECONDS = 0.25; // the rest of a longer frame is dropped, not caught up
const CAMERA_FOLLOW_RATE = 6; // 1/s, at which the camera's lag decays
const CAMERA_TARGET_HEIGHT = 0.55; // as a fraction of the avatar's height
const RUN_SPEED_FRACTION = 0.9; // of the top speed, which leaves a margin for turning
const MAX_PIXEL_RATIO = 2; // bounds the cost of drawing on a dense screen

// The character, the avatar and the level.

const loader = new GLTFLoader().setMeshoptDecoder(MeshoptDecoder).setDRACOLoader(new DRACOLoader());
const [character, avatar, levelModel] = await Promise.all([
  Character.load("step"),
  loader.loadAsync("avatar.glb"),
  loader.loadAsync("level.glb"),
]);
const { metadata } = character;
const panel = new Panel(character);
const level = new Level(levelModel.scene.children[0].geometry, metadata.size);
character.floor = metadata.start_height;

const bones = await Promise.all(metadata.nodes.map(i => avatar.parser.getDependency("node", i)));
avatar.scene.scale.setScalar(metadata.metres_per_unit);
avatar.scene.position.y = metadata.lift;
avatar.scene.traverse(object => {
  object.castShadow = true;
  object.frustumCulled = false;
});
const avatarBounds = new THREE.Box3().setFromObject(avatar.scene, true);
const avatarHeight = Math.max(
  ADULT_HEIGHT * metadata.size,
  avatarBounds.getSize(new THREE.Vector3()).y,
);
export { avatar, bones, character };

// The scene and the camera. Their distances scale with the avatar's height.

const canvas = document.querySelector("canvas");
const renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
renderer.shadowMap.enabled = true;

const sun = new THREE.DirectionalLight(0xffffff, 1.9);
const sunOffset = new THREE.Vector3(5, 9, -4).multiplyScalar(avatarHeight / ADULT_HEIGHT);
sun.castShadow = true;
sun.shadow.mapSize.setScalar(2048);
sun.shadow.camera.far = 20 * avatarHeight;
sun.shadow.bias = -0.001;
const skyLight = new THREE.HemisphereLight(0xffffff, 0x8890a0, 1.7);

const scene = new THREE.Scene().add(level, avatar.scene, sun, sun.target, skyLight);
scene.background = new THREE.Color(SKY_COLOR);
scene.fog = new THREE.Fog(SKY_COLOR, 8 * avatarHeight, 28 * avatarHeight);

const camera = new THREE.PerspectiveCamera(45, 1, 0.05 * avatarHeight, 40 * avatarHeight);
const orbit = new OrbitControls(camera, canvas);
orbit.enablePan = false;
orbit.maxPolarAngle = 1.6; // radians; just below the horizon
camera.position.set(0, 0.8 * avatarHeight, -2.5 * avatarHeight);

function resizeCanvas() {
  renderer.setPixelRatio(Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
  renderer.setSize(innerWidth, innerHeight);
  camera.aspect = innerWidth / innerHeight;
  camera.updateProjectionMatrix();
}
addEventListener("resize", resizeCanvas);
resizeCanvas();

// Stepping.

// Return the speed in m/s that the stick's `tilt` commands in the current style.
function computeSpeed(tilt) {
  const { cruising_speed, top_speed } = metadata.styles[character.style - 1] ?? metadata;
  if (tilt <= WALK_TILT) return tilt / WALK_TILT * cruising_speed;
  const runWeight = (tilt - WALK_TILT) / (1 - WALK_TILT);
  return THREE.MathUtils.lerp(cruising_speed, RUN_SPEED_FRACTION * top_speed, runWeight);
}

let facing = 0;

// Advance the character one frame under the user's input, and return its pose.
async function stepCharacter() {
  const { angle, tilt, isStrafing, action } = readStick();
  const heading = tilt ? orbit.getAzimuthalAngle() + Math.PI + angle : facing;
  if (!isStrafing) facing = heading;
  if (action) panel.actionButtons[action - 1]?.click();

  const [startX, startZ] = character.root;
  character.sense(level.getHeightBelow);
  const pose = await character.step(heading, computeSpeed(tilt), facing);
  level.resolveCollisions(character.root, character.floor);
  panel.update(Math.hypot(character.root[0] - startX, character.root[1] - startZ) * metadata.fps);
  return pose;
}

// Drawing.

const scratchQuaternion = new THREE.Quaternion();
const scratchVector = new THREE.Vector3();

// Pose the bones between the poses `from` and `to`, which a `weight` of 0 and 1 give.
function applyBlendedPose(from, to, weight) {
  // Without an avatar there are no translations, and only joint 0 has a position.
  const fromPositions = (from.translations ?? from.position).data;
  const toPositions = (to.translations ?? to.position).data;
  bones.forEach((bone, i) => {
    scratchQuaternion.fromArray(to.rotations.data, 4 * i);
    bone.quaternion.fromArray(from.rotations.data, 4 * i).slerp(scratchQuaternion, weight);
    if (3 * i < toPositions.length) {
      scratchVector.fromArray(toPositions, 3 * i);
      bone.position.fromArray(fromPositions, 3 * i).lerp(scratchVector, weight);
    }
  });
}

// Move the camera and the sun by `fraction` of their lag behind the character.
function followCharacter(fraction) {
  const targetHeight = character.floor + CAMERA_TARGET_HEIGHT * avatarHeight;
  const shift = scratchVector.set(character.root[0], targetHeight, character.root[1]);
  shift.sub(orbit.target).multiplyScalar(fraction);
  for (const point of [orbit.target, camera.position, sun.target.position]) point.add(shift);
  sun.position.copy(sun.target.position).add(sunOffset);
  orbit.update();
}

// Render from in front of any obstacle, without changing the orbit's own distance.
function renderScene() {
  const orbitPosition = camera.position.clone();
  level.resolveOcclusion(camera.position, orbit.target);
  renderer.render(scene, camera);
  camera.position.copy(orbitPosition);
}

// The loop.

let currentPose = await stepCharacter();
let previousPose = currentPose;
let phase = 0; // the character's frames that have elapsed since its last step
let lastTime = await new Promise(requestAnimationFrame); // ms

async function runFrame(time) {
  const seconds = Math.min((time - lastTime) / 1000, MAX_FRAME_SECONDS);
  lastTime = time;
  for (phase += seconds * metadata.fps; phase >= 1; phase--) {
    previousPose = currentPose;
    currentPose = await stepCharacter();
  }
  applyBlendedPose(previousPose, currentPose, phase);
  followCharacter(1 - Math.exp(-CAMERA_FOLLOW_RATE * seconds));
  renderScene();
  requestAnimationFrame(runFrame);
}

followCharacter(1);
requestAnimationFrame(runFrame);
