"""Reports of the suite's runs: recording, storing, merging and showing them."""
