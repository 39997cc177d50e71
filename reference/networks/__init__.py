"""Networks, their files, and the engines that run them: compiled, exact and declared."""
