"""What a change can reach: dependants found in the source, or reported by GitNexus."""
