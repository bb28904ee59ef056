// Prints the Khronos validator's error count, and the clip count, for each file that is named.
import fs from "node:fs";
import path from "node:path";
import validator from "gltf-validator";

const readBytes = (file) => new Uint8Array(fs.readFileSync(file));

for (const file of process.argv.slice(1)) {
  const resolveUri = (uri) => path.join(path.dirname(file), decodeURIComponent(uri));
  const report = await validator.validateBytes(readBytes(file), {
    externalResourceFunction: async (uri) => readBytes(resolveUri(uri)),
  });
  console.log(report.issues.numErrors, report.info?.animationCount ?? 0);
}
