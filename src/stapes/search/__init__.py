"""From a network's scores to tokens. A search never knows which family it serves."""
