"""Dolma's command line, translated onto dolmakit's stages."""
