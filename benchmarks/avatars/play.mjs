// Plays a GLB's last clip in three.js, and writes its bind pose and its skinned vertices.
// Arguments: FILE DIRECTORY TIME... Writes DIRECTORY/model.json, and DIRECTORY/vertices as float32.
import fs from "node:fs";
import { AnimationMixer, Matrix4, Vector3 } from "three";
import { MeshoptDecoder } from "three/addons/libs/meshopt_decoder.module.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

const BONES_PER_VERTEX = 4;

const [file, outputDirectory, ...times] = process.argv.slice(1);
const createRange = (count) => [...Array(count).keys()];
const invertMatrix = (matrix) => matrix.clone().invert();

const gltf = await new GLTFLoader()
  .setMeshoptDecoder(MeshoptDecoder)
  .register(() => ({ name: "no_textures", loadTexture: async () => null }))
  .parseAsync(new Uint8Array(fs.readFileSync(file)).buffer, "");
gltf.scene.updateMatrixWorld(true);

const bindMatrices = new Map(); // from each bone to its matrix in the common bind space
const meshToBindSpace = new Map(); // from each mesh to the transform of its vertices into that space

// Returns `node` if it is a bone, or else its nearest ancestor that is one, or null.
function findNearestBone(node) {
  return !node || bindMatrices.has(node) ? node : findNearestBone(node.parent);
}

// The bind pose comes from the inverse bind matrices. Each skin may state them in its own space, so
// a bone that it shares with an earlier skin relates the two spaces.
function registerSkinnedMesh(mesh) {
  const { bones, boneInverses } = mesh.skeleton;
  const sharedIndex = bones.findIndex((bone) => bindMatrices.has(bone));
  const toBindSpace = new Matrix4();
  if (sharedIndex >= 0) {
    toBindSpace.multiplyMatrices(bindMatrices.get(bones[sharedIndex]), boneInverses[sharedIndex]);
  }
  meshToBindSpace.set(mesh, toBindSpace);
  bones.forEach((bone, index) => {
    if (bindMatrices.has(bone)) return;
    bindMatrices.set(bone, toBindSpace.clone().multiply(invertMatrix(boneInverses[index])));
  });
}

// A rigid mesh under a bone, such as a helmet, is bound to that bone where the file puts it.
function registerRigidMesh(mesh) {
  const bone = findNearestBone(mesh);
  if (!bone) return;
  const meshToBone = invertMatrix(bone.matrixWorld).multiply(mesh.matrixWorld);
  meshToBindSpace.set(mesh, bindMatrices.get(bone).clone().multiply(meshToBone));
}

function findDominantBone(mesh, vertex) {
  if (!mesh.isSkinnedMesh) return findNearestBone(mesh);
  const { skinIndex, skinWeight } = mesh.geometry.attributes;
  const weights = createRange(BONES_PER_VERTEX).map((slot) => skinWeight.getComponent(vertex, slot));
  const dominantSlot = weights.indexOf(Math.max(...weights));
  return mesh.skeleton.bones[skinIndex.getComponent(vertex, dominantSlot)];
}

function describeMesh(mesh, bones) {
  const { position } = mesh.geometry.attributes;
  const vertices = createRange(position.count);
  const getBindPosition = (vertex) =>
    new Vector3().fromBufferAttribute(position, vertex).applyMatrix4(meshToBindSpace.get(mesh));
  return {
    vertices: vertices.map((vertex) => getBindPosition(vertex).toArray()),
    vertexBones: vertices.map((vertex) => bones.indexOf(findDominantBone(mesh, vertex))),
    indices: mesh.geometry.index ? Array.from(mesh.geometry.index.array) : vertices,
    colour: mesh.material.color.toArray(),
  };
}

function computeWorldVertices(mesh) {
  const { count } = mesh.geometry.attributes.position;
  const positions = new Float32Array(3 * count);
  const point = new Vector3();
  for (let vertex = 0; vertex < count; vertex++) {
    mesh.getVertexPosition(vertex, point).applyMatrix4(mesh.matrixWorld);
    point.toArray(positions, 3 * vertex);
  }
  return positions;
}

const sceneMeshes = gltf.scene.getObjectsByProperty("isMesh", true);
sceneMeshes.filter((mesh) => mesh.isSkinnedMesh).forEach(registerSkinnedMesh);
sceneMeshes.filter((mesh) => !mesh.isSkinnedMesh).forEach(registerRigidMesh);
const bones = [...bindMatrices.keys()];
const meshes = [...meshToBindSpace.keys()];

const model = {
  boneNames: bones.map((bone) => bone.userData.name ?? bone.name),
  parents: bones.map((bone) => bones.indexOf(findNearestBone(bone.parent))),
  bindPose: bones.map((bone) => bindMatrices.get(bone).toArray()),
  meshes: meshes.map((mesh) => describeMesh(mesh, bones)),
  poses: [],
};
const mixer = new AnimationMixer(gltf.scene);
const lastClip = gltf.animations.at(-1);
if (lastClip) mixer.clipAction(lastClip).play();
const vertexFile = fs.openSync(`${outputDirectory}/vertices`, "w");
for (const time of times) {
  mixer.setTime(Number(time));
  gltf.scene.updateMatrixWorld(true);
  model.poses.push(bones.map((bone) => bone.matrixWorld.toArray()));
  for (const mesh of meshes) fs.writeSync(vertexFile, computeWorldVertices(mesh));
}
fs.writeFileSync(`${outputDirectory}/model.json`, JSON.stringify(model));
