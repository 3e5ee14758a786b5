"use strict";

const FRONT = [0.25, 0.52, 0.85], BACK = [0.95, 0.62, 0.3], SOLID = [0.78, 0.78, 0.76], PIN = [0.85, 0.05, 0.1];
// From no strain to the top of the scale.
const RAMP = [[0.27, 0.1, 0.45], [0.13, 0.6, 0.55], [0.99, 0.9, 0.15]];

const VERTEX_SHADER = `#version 300 es
uniform vec4 orbit;  // yaw, pitch, distance, and the scene's radius
uniform vec3 screen;  // the scales of x and y, and a pin's size
layout(location = 0) in vec4 corner;  // a position and a strain
out vec3 seen;
out float strain;
void main() {
  vec3 p = corner.xyz / orbit.w;
  p.xz = vec2(cos(orbit.x) * p.x - sin(orbit.x) * p.z, sin(orbit.x) * p.x + cos(orbit.x) * p.z);
  p.yz = vec2(cos(orbit.y) * p.y - sin(orbit.y) * p.z, sin(orbit.y) * p.y + cos(orbit.y) * p.z);
  seen = p - vec3(0, 0, orbit.z);
  strain = corner.w;
  // A pin is drawn a little nearer than it is, so that its own cloth does not hide it.
  float near = orbit.z * (screen.z > 0.0 ? 0.102 : 0.1);
  gl_Position = vec4(seen.xy * screen.xy, -seen.z - 2.0 * near, -seen.z);
  gl_PointSize = max(screen.z, 1.0);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform vec3 screen, colours[3];  // front and back, or else the ramp
uniform bool strained;
in vec3 seen;
in float strain;
out vec4 pixel;
void main() {
  float t = 2.0 * clamp(strain, 0.0, 1.0);
  vec3 ramp = t < 1.0 ? mix(colours[0], colours[1], t) : mix(colours[1], colours[2], t - 1.0);
  vec3 colour = strained ? ramp : gl_FrontFacing ? colours[0] : colours[1];
  vec3 normal = normalize(cross(dFdx(seen), dFdy(seen)));
  pixel = vec4(colour * (0.55 + 0.45 * abs(dot(normal, vec3(0.35, 0.6, 0.72)))), 1);
  if (screen.z > 0.0) {
    if (length(gl_PointCoord - 0.5) > 0.5) discard;
    pixel = vec4(colours[0], 1);
  }
}`;

const element = (id) => document.getElementById(id);
const scene = JSON.parse(element("scene").textContent);
const canvas = document.querySelector("canvas");
const view = { yaw: 0.56, pitch: 0.37, distance: 3.4, frame: 0, startedAt: null };

function unpack(text, Type) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

function unpackBody(body) {
  return { ...body, vertices: unpack(body.vertices, Float32Array), faces: unpack(body.faces, Uint32Array) };
}

// The listed vertices of a body in the current frame, each with the strain of its face.
function corners(body, indices, strains) {
  const frame = body.frames > 1 ? view.frame : 0, start = (frame * body.vertices.length) / body.frames;
  const result = new Float32Array(4 * indices.length);
  for (let i = 0; i < indices.length; i++) {
    for (let axis = 0; axis < 3; axis++) result[4 * i + axis] = body.vertices[start + 3 * indices[i] + axis];
    if (strains) result[4 * i + 3] = strains[Math.floor((frame * indices.length + i) / 3)];
  }
  return result;
}

// Returns the function that draws the current frame.
function painter(gl) {
  const program = gl.createProgram();
  for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  gl.useProgram(program);
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.enableVertexAttribArray(0);
  gl.vertexAttribPointer(0, 4, gl.FLOAT, false, 0, 0);
  gl.enable(gl.DEPTH_TEST);
  gl.clearColor(1, 1, 1, 1);

  const uniform = (name) => gl.getUniformLocation(program, name);
  const cloth = unpackBody(scene.cloth), solids = scene.solids.map(unpackBody);
  const strains = scene.strain && unpack(scene.strain.values, Float32Array);

  function paint(mode, data, colours) {
    const side = 3 * Math.min(canvas.width, canvas.height);
    const pinSize = mode === gl.POINTS ? 10 * devicePixelRatio : 0;
    gl.uniform3f(uniform("screen"), side / canvas.width, side / canvas.height, pinSize);
    gl.uniform3fv(uniform("colours"), colours.flat());
    gl.uniform1i(uniform("strained"), colours === RAMP);
    gl.bufferData(gl.ARRAY_BUFFER, data, gl.STREAM_DRAW);
    gl.drawArrays(mode, 0, data.length / 4);
  }

  return () => {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((x) => Math.round(x * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniform4f(uniform("orbit"), view.yaw, view.pitch, view.distance, scene.radius);
    paint(gl.TRIANGLES, corners(cloth, cloth.faces, strains), strains ? RAMP : [FRONT, BACK]);
    for (const solid of solids) {
      if ((solid.frame ?? view.frame) === view.frame) paint(gl.TRIANGLES, corners(solid, solid.faces), [SOLID, SOLID]);
    }
    paint(gl.POINTS, corners(cloth, scene.pins), [PIN]);
  };
}

function label() {
  if (scene.name) document.title = element("name").textContent = scene.name;
  if (!scene.strain) return;
  const stops = RAMP.map((colour) => `rgb(${colour.map((x) => 255 * x).join(" ")})`);
  element("ramp").style.background = `linear-gradient(to right, ${stops})`;
  element("top").textContent = `${(100 * scene.strain.top).toPrecision(3)}%`;
  element("legend").hidden = false;
}

function playback(draw) {
  const { times } = scene, last = times.length - 1;
  const period = (times[last] * (last + 1)) / last;
  let request;

  function show(frame) {
    element("frame").value = view.frame = frame;
    element("clock").textContent = `${frame + 1} / ${last + 1}, ${times[frame].toFixed(2)} s`;
    draw();
  }
  function tick() {
    const now = ((performance.now() - view.startedAt) / 1000) % period;
    const frame = Math.max(times.findLastIndex((time) => time <= now), 0);
    if (frame !== view.frame) show(frame);
    request = requestAnimationFrame(tick);
  }
  function setPlaying(playing) {
    cancelAnimationFrame(request);
    view.startedAt = playing ? performance.now() - 1000 * times[view.frame] : null;
    element("toggle").textContent = playing ? "Pause" : "Play";
    if (playing) tick();
  }

  document.querySelector("footer").hidden = last === 0;
  element("frame").max = last;
  element("frame").oninput = (event) => {
    setPlaying(false);
    show(Number(event.target.value));
  };
  element("toggle").onclick = () => setPlaying(view.startedAt === null);
  show(0);
  setPlaying(last > 0 && !matchMedia("(prefers-reduced-motion: reduce)").matches);
}

function orbiting(draw) {
  const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
  let held = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    held = event;
  };
  canvas.onlostpointercapture = () => (held = null);
  canvas.onpointermove = (event) => {
    if (!held) return;
    view.yaw -= 0.01 * (event.clientX - held.clientX);
    view.pitch = clamp(view.pitch + 0.01 * (event.clientY - held.clientY), -Math.PI / 2, Math.PI / 2);
    held = event;
    draw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    view.distance = clamp(view.distance * Math.exp(0.001 * event.deltaY), 0.2, 100);
    draw();
  };
  new ResizeObserver(draw).observe(canvas);
}

label();
const gl = canvas.getContext("webgl2", { preserveDrawingBuffer: true });
const complain = () => (element("trouble").hidden = false);
canvas.addEventListener("webglcontextlost", complain);
if (gl) {
  const draw = painter(gl);
  playback(draw);
  orbiting(draw);
} else {
  complain();
}
