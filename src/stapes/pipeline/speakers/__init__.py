"""From each speaker's activity to turns, and to the speaker of each word."""
