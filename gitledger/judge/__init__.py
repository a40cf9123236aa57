"""What is known of a change: whether it passes the checks of its base, in a clean checkout."""
