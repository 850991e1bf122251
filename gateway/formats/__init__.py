"""Wire formats, one folder each, behind the interface in `base.py`. Nothing here does I/O."""
