// A tile's channels, mixed into one picture.

/** Each channel's pixels as RGBA, with their mean gray value and the channel's colour. */
function decodeChannels(tile) {
  return Promise.all(tile.channels.map(async ({ name, colour, picture }) => {
    const image = new Image();
    await new Promise((resolve, reject) => {
      Object.assign(image, { onload: resolve, onerror: reject, src: picture });
    });
    const context = blankCanvas(tile).getContext("2d");
    context.drawImage(image, 0, 0);
    const pixels = context.getImageData(0, 0, tile.width, tile.height).data;
    let sum = 0;
    for (let i = 0; i < pixels.length; i += 4) sum += pixels[i];
    const rgb = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
    return { name, pixels, rgb, mean: sum / (pixels.length / 4) };
  }));
}

/** Brightness and contrast are in doublings, so 0 leaves the picture as it is. */
function mixChannels(tile, channels, brightness, contrast) {
  const mixed = new ImageData(tile.width, tile.height);
  const { data } = mixed;
  for (const { pixels, rgb, mean } of channels) {
    // Contrast turns about the mean, so that a dark picture does not go black.
    const levels = Float32Array.from({ length: 256 }, (_, gray) => {
      const stretched = mean + (gray - mean) * 2 ** contrast;
      return clamp(stretched / 255, 0, 1) ** (2 ** -brightness);
    });
    for (let i = 0; i < data.length; i += 4) {
      for (let band = 0; band < 3; band++) data[i + band] += levels[pixels[i]] * rgb[band];
    }
  }
  for (let i = 3; i < data.length; i += 4) data[i] = 255;
  const canvas = blankCanvas(tile);
  canvas.getContext("2d").putImageData(mixed, 0, 0);
  return canvas;
}

function blankCanvas({ width, height }) {
  return Object.assign(document.createElement("canvas"), { width, height });
}
