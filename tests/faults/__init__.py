"""The fault campaign: `./dev faults --help`."""
