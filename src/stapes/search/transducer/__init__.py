"""Greedy and beam search over a transducer's predictor and joiner."""
