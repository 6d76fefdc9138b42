"""Decoding of uploaded files into pages and pixels, and JPEG encoding."""
