"""Read users' own files as people really save them, and say what was read.

Each module knows one format. `data.own` puts them together for the tasks and the lessons.
"""
