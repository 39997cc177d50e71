"""An audit as terminal lines, as a page and as files."""
