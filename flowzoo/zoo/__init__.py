"""Pretrained models: their manifests, finding and fetching their files, and publishing them."""
