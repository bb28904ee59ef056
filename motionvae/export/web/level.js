// The level: its meshes, ray casts for the ground, and collisions with walls.
import * as THREE from "three";
import { MeshBVH } from "three-mesh-bvh";

const COLLIDER_RADIUS = 0.3; // m for an adult; a sphere of this radius is kept out of walls
const MAX_STEP_HEIGHT = 0.4; // m for an adult; the sphere passes over anything lower
const COLLISION_PASSES = 2; // one for each wall of a corner
const FLOOR_WIDTH = 400; // m, in tiles of 1 m
const FLOOR_OFFSET = 0.004; // m below the level's mesh, to avoid z-fighting
const CAMERA_HIT_FRACTION = 0.9; // of the distance to an obstacle, at which the camera stops
const MIN_GROUND_NORMAL_Y = 0.6; // a steeper face is drawn as a wall

export class Level extends THREE.Group {
  // `characterSize` is relative to an adult.
  constructor(geometry, characterSize) {
    super();
    addVertexColors(geometry);
    geometry.computeBoundingBox();
    this.characterSize = characterSize;
    this.bvh = new MeshBVH(geometry);
    this.minHeight = geometry.boundingBox.min.y;
    this.add(createLevelMesh(geometry), createFloorMesh(this.minHeight - FLOOR_OFFSET));
  }

  // Return the height of the first surface under a point.
  getHeightBelow = (x, y, z) => {
    const ray = new THREE.Ray(new THREE.Vector3(x, y, z), new THREE.Vector3(0, -1, 0));
    return this.bvh.raycastFirst(ray, THREE.DoubleSide)?.point.y ?? this.minHeight;
  };

  // Move the camera position `eye` toward `target` until the level no longer hides `target`.
  resolveOcclusion(eye, target) {
    const ray = new THREE.Ray(target, eye.clone().sub(target).normalize());
    const hit = this.bvh.raycastFirst(ray, THREE.DoubleSide, 0, eye.distanceTo(target));
    if (hit) ray.at(CAMERA_HIT_FRACTION * hit.distance, eye);
  }

  // Push `root` out of any wall. The step detects the push, and stops or walks along the wall.
  resolveCollisions(root, floorHeight) {
    const radius = COLLIDER_RADIUS * this.characterSize;
    const stepHeight = MAX_STEP_HEIGHT * this.characterSize;
    const groundHeight = this.getHeightBelow(root[0], floorHeight + 2 * stepHeight, root[1]);
    for (let pass = 0; pass < COLLISION_PASSES; pass++) {
      const center = new THREE.Vector3(root[0], groundHeight + stepHeight + radius, root[1]);
      const hit = this.bvh.closestPointToPoint(center, {}, 0, radius);
      if (!hit || hit.distance >= radius) return;
      const push = center.sub(hit.point).setLength(radius - hit.distance);
      root[0] += push.x;
      root[1] += push.z;
    }
  }
}

// Color walls grey, and the ground with a hue by its height, so that storeys can be told apart.
function addVertexColors(geometry) {
  geometry.computeVertexNormals();
  const { position, normal } = geometry.attributes;
  const colors = position.clone();
  const color = new THREE.Color();
  for (let i = 0; i < position.count; i++) {
    const hue = 0.3 - 0.12 * position.getY(i);
    const saturation = Math.abs(normal.getY(i)) > MIN_GROUND_NORMAL_Y ? 0.3 : 0;
    colors.setXYZ(i, ...color.setHSL(hue, saturation, 0.5));
  }
  geometry.setAttribute("color", colors);
}

function createLevelMesh(geometry) {
  const options = { vertexColors: true, flatShading: true, side: THREE.DoubleSide };
  const mesh = new THREE.Mesh(geometry, new THREE.MeshLambertMaterial(options));
  mesh.castShadow = true;
  mesh.receiveShadow = true;
  return mesh;
}

function createFloorMesh(height) {
  const material = new THREE.MeshLambertMaterial({ map: createCheckerTexture() });
  const mesh = new THREE.Mesh(new THREE.PlaneGeometry(FLOOR_WIDTH, FLOOR_WIDTH), material);
  mesh.rotation.x = -Math.PI / 2;
  mesh.position.y = height;
  mesh.receiveShadow = true;
  return mesh;
}

function createCheckerTexture() {
  const light = [204, 212, 222, 255];
  const dark = [176, 186, 201, 255];
  const texture = new THREE.DataTexture(Uint8Array.from([light, dark, dark, light].flat()), 2, 2);
  texture.repeat.setScalar(FLOOR_WIDTH / 2);
  texture.wrapS = THREE.RepeatWrapping;
  texture.wrapT = THREE.RepeatWrapping;
  texture.colorSpace = THREE.SRGBColorSpace;
  texture.needsUpdate = true;
  return texture;
}
