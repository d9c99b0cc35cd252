// node tint.js DAWN_NODE FILE...: has Tint build a pipeline from each WGSL file, on Dawn's null
// backend. It reports as judge.py expects.
const fs = require('fs');
const [addon, ...files] = process.argv.slice(2);
const dawn = { exports: {} };
process.dlopen(dawn, addon);

(async () => {
  const gpu = dawn.exports.create(['backend=null', 'enable-dawn-features=allow_unsafe_apis']);
  const adapter = await gpu.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ['subgroups', 'shader-f16'] });
  for (const file of files) {
    let code = fs.readFileSync(file, 'utf8');
    // Tint wants this directive, and naga refuses it.
    if (/subgroup[A-Z_]/.test(code)) code = 'enable subgroups;' + code;
    device.pushErrorScope('validation');
    const module = device.createShaderModule({ code });
    device.createComputePipeline({ layout: 'auto', compute: { module } });
    const error = await device.popErrorScope();
    fs.writeSync(1, `== ${file}\t${error ? 'failed' : 'ok'}\n${error?.message ?? ''}\n`);
  }
  // Dawn would keep the process alive.
  process.exit(0);
})();
