"""The audit: faults of recording and of demonstration, found with no environment and no reward."""
