"""Recipes and overrides in, checked plain settings out. No OmegaConf object leaves here."""
