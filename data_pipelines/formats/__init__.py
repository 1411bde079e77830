"""Parsers for the corpora's own file formats.

Each takes lines or parsed JSON with the file's name, and yields documents. None opens a file, so the
corpus table and the readers of users' files share them.
"""
