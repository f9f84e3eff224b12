"""A fleet of pods as peers, beside pods alone and beside HAProxy."""
