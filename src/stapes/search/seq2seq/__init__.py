"""Greedy and beam search over an attention decoder."""
