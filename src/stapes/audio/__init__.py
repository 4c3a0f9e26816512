"""From files, arrays and microphones to mono samples at 16 kHz."""
