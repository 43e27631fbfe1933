// The inverse of packing.py.

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** Rows of numbers. */
export async function unpack({ rows, data }) {
  const stream = new Response(bytesOf(data)).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / 4;
  const bytes = new Uint8Array(planes.length);
  for (let i = 0; i < count; i++) {
    for (let plane = 0; plane < 4; plane++) bytes[4 * i + plane] = planes[plane * count + i];
  }
  return Array.from(
    { length: rows },
    (_, row) => new Float32Array(bytes.buffer, (4 * row * count) / rows, count / rows),
  );
}

/** Rows of numbers, by name. */
export async function unpackColumns(packed) {
  const rows = await unpack(packed);
  return Object.fromEntries(packed.names.map((name, i) => [name, rows[i]]));
}

export const videoAddress = (base64) => URL.createObjectURL(new Blob([bytesOf(base64)], { type: "video/mp4" }));
