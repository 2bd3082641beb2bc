"""Files and frames in, a table of named series out."""
