"""Everything about images: their files, codec, classes, inpainting and pictures."""
