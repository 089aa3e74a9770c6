"""The lessons and the manual as a static website, built with Sphinx."""
