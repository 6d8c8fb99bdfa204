"""Flow as files: exporting it, reading it back, and previews."""
